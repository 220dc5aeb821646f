"""Kills a watcher before its first file operation, then another before its second, and so on to the end."""

import itertools
import os
import signal
import sys
import tempfile

from tests.batch.harness import Harness

EXPECTED = {"changed.fit.h5": "second", "new.fit.h5": "new", "corrupted.fit.error.txt": "corrupted: bad\n"}


def run_until_killed(harness, operation_index):
    if not (child := os.fork()):
        count = itertools.count()

        def hook(event, arguments):
            is_change = event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir")
            if is_change and next(count) == operation_index:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        harness.run_watch()
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def main(root):
    for operation_index in itertools.count():
        harness = Harness(tempfile.mkdtemp(dir=root))
        harness.write_input("changed", "first")
        harness.write_input("corrupted", "first")
        harness.run_watch()
        for name, text in [("changed", "second"), ("new", "new"), ("corrupted", "bad")]:
            harness.write_input(name, text)
        killed = run_until_killed(harness, operation_index)
        outputs = harness.read_outputs()
        assert all(text in (EXPECTED.get(name), "first") for name, text in outputs.items()), (
            operation_index,
            outputs,
        )
        unfinished = [name.split(".")[0] for name, text in EXPECTED.items() if outputs.get(name) != text]
        harness.fitted.clear()
        harness.run_watch()
        assert (harness.fitted, harness.read_outputs()) == (sorted(unfinished), EXPECTED)
        if not killed:
            break
    assert operation_index > 30
    print(f"Killed at {operation_index} file operations.")


if __name__ == "__main__":
    main(sys.argv[1])
