"""Run the user's R code in a new R process.

A script may attach packages, assign globals, change directory or quit. None of that can be undone in rpy2's embedded
R, which therefore only reads and writes the messages.
"""

import subprocess
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyboot_cv.r import session
from pyboot_cv.utils.errors import PybootError

_CALLBACK_MARKER = "pyboot_cv: R calls Python"
# An error message includes this many lines of R's last output.
_MAX_OUTPUT_LINES = 10

_WRITE_JOB_CODE = """
job <- list(code = code, values = values, functions = as.character(functions), libraries = .libPaths())
saveRDS(job, message_path, compress = FALSE)
file.path(R.home("bin"), "Rscript")
"""


def run(code: str, /, **values: Any) -> Any:
    """Evaluate ``code`` as `session.run` does, but in a subprocess that reads no profile and prints nothing."""
    functions = {name: value for name, value in values.items() if callable(value)}
    data_values = {name: value for name, value in values.items() if name not in functions}
    with TemporaryDirectory() as directory:
        message_path = str(Path(directory, "message.rds"))
        job = {"code": code, "values": data_values, "functions": list(functions)}
        (rscript,) = session.run(_WRITE_JOB_CODE, **job, message_path=message_path)
        script, evaluator = map(session.get_r_file_path, ("process", "evaluate"))
        command = [rscript, "--vanilla", script, message_path, _CALLBACK_MARKER, evaluator]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(command, **pipes, encoding="utf-8", errors="replace") as process:
            try:
                last_output = _serve_callbacks(process, functions, message_path)
            except BaseException:
                process.kill()
                raise
        if process.returncode or not Path(message_path).exists():
            raise PybootError(f"R exited without a result. Remove any call of quit() from code.\n{last_output}")
        return session.unwrap_result(session.run("readRDS(message_path)", message_path=message_path))


def _serve_callbacks(process: subprocess.Popen[str], functions: Mapping[str, Any], message_path: str) -> str:
    """Serve calls of ``functions`` until ``process`` exits, and return its last lines of output."""
    assert process.stdin and process.stdout
    output_lines: deque[str] = deque(maxlen=_MAX_OUTPUT_LINES)
    for line in process.stdout:
        if line.strip() != _CALLBACK_MARKER:
            output_lines.append(line)
            continue
        call = session.run("readRDS(message_path)", message_path=message_path)
        result = functions[call["name"][0]](*call["arguments"])
        session.run("saveRDS(result, message_path, compress = FALSE)", result=result, message_path=message_path)
        print(file=process.stdin, flush=True)
    return "".join(output_lines).strip()
