import pytest

from pyboot_cv.cli.command import main


@pytest.fixture
def run(capsys, tmp_path):
    """Return a function that runs the command, on a CSV with the content ``file``, and returns status and output."""

    def call(*arguments, file=None):
        if file is not None:
            (tmp_path / "data.csv").write_bytes(file if isinstance(file, bytes) else file.encode())
            arguments = [tmp_path / "data.csv", *arguments]
        return main(list(map(str, arguments))), *capsys.readouterr()

    return call
