"""Messages for errors of the operating system, shared by the commands and their workers."""

import errno

OUT_OF_MEMORY_MESSAGE = (
    "out of memory. A fit needs about 1.5 GB, or 4 GB under `ulimit -v`. Raise the job's limit, use a smaller "
    "--grid or fewer --samples, or split a large table into several files."
)


def describe_os_error(error: OSError) -> str:
    if error.errno == errno.ENOMEM:
        return OUT_OF_MEMORY_MESSAGE
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        context = f"{error.filename}: " if error.filename else ""
        return (
            f"{context}cannot be written ({error.strerror}). Free space, or give an --output on another disk."
        )
    return f"{error}. Check the path, its permissions and the free space."
