# Evaluate `code` with `values` and the other helper functions in scope, under R's default settings,
# and restore the session's state. Returns list(value = ) or list(error = ).
function(code, values) {
  scope <- list2env(values, parent = parent.env(environment()))

  # na.action is the function itself, since R would resolve its name among the user's variables.
  settings <- options(
    contrasts = c(unordered = "contr.treatment", ordered = "contr.poly"), na.action = stats::na.omit,
    warn = 0, digits = 7, scipen = 0, OutDec = ".", matprod = "default"
  )
  on.exit(options(settings))

  # Text sorts as in English, since its order decides reference levels and events.
  locale <- Sys.getlocale("LC_COLLATE")
  if (capabilities("ICU")) {
    collator <- icuGetCollate("valid")
    icuSetCollate(locale = "en_US")
  } else {
    collator <- "unknown"
    suppressWarnings(Sys.setlocale("LC_COLLATE", "en_US.UTF-8"))
  }
  on.exit(add = TRUE, {
    Sys.setlocale("LC_COLLATE", locale)
    if (!collator %in% c("unknown", "ICU not in use")) icuSetCollate(locale = collator)
  })

  session <- globalenv()
  seed <- session$.Random.seed
  kinds <- RNGkind()
  on.exit(add = TRUE, if (!identical(session$.Random.seed, seed)) {
    suppressWarnings(RNGkind(kinds[1], kinds[2], kinds[3]))
    if (is.null(seed)) rm(".Random.seed", envir = session) else session$.Random.seed <- seed
  })

  tryCatch(
    list(value = suppressWarnings(eval(str2expression(code), scope))),
    error = function(error) list(error = conditionMessage(error))
  )
}
