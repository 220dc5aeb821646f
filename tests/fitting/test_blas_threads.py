import threadpoolctl

from tfp_profiles.fitting.blas_threads import limit_blas_threads


def get_thread_counts():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}


def test_the_last_of_overlapping_fits_restores_the_callers_setting():
    with threadpoolctl.threadpool_limits(2, "blas"):
        first, second = limit_blas_threads(), limit_blas_threads()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert 1 in get_thread_counts()
        assert get_thread_counts() == {2}
