"""The names of the files that `batch` and `watch` write."""

# Appended to the input's full name, so that 1.csv and 1.dat do not collide.
RESULT_SUFFIX_BY_FORMAT = {
    "netcdf": ".fit.h5",
    "csv": ".fit.csv",
    "imas": ".fit.imas.nc",
    "ufile": ".fit.ufiles",
    "pfile": ".fit.pfiles",
}
ERROR_SUFFIX = ".fit.error.txt"
OUTPUT_SUFFIXES = (*RESULT_SUFFIX_BY_FORMAT.values(), ERROR_SUFFIX)
SUMMARY_NAME = "summary.csv"
