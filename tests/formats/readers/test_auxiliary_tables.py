import numpy as np
import pytest

from tests.formats.samples import build_frames, write_file
from tfp_profiles import ProfileError
from tfp_profiles.formats.readers.auxiliary_tables import Table

EVENTS, SIGNAL = ("time",), ("time", "line integral")


def read_rows(directory, text, columns):
    table = Table.read(write_file(directory / "table.txt", text), "option", columns)
    return table.get_shot_rows(build_frames(shot=4711), np.arange(3))


@pytest.mark.parametrize(
    "text",
    [
        "1.1\n1.25\n",
        "\ufeff# ELM times of shot 4711\r\n1.1 # large\r\n\r\n1.25\r\n",
        "ELMs\n1.1\n1.25\n",
        "time\n1,1\n1,25\n",
        "Time [ms]\n1100\n1250\n",
        "t\nms\n1100\n1250\n",
        "start,end\n1.1,1.102\n1.25,1.253\n",
        "type;END;START\nI;1,102;1,1\nIII;1,253;1,25\n",
        "4711 1.1\n4711 1.25\n4712 0.3\n",
        "# ELM times\n4711 1.1\n4711 1.25\n4712 0.3\n",
        "4711,1.1\n4711,1.25\n4712,0.3\n",
        "Found by hand, twice\n\ntime,shot\n1.1,4711\n0.3,4712\n1.25,4711\n",
        "# time duration\n1.1 0.002\n1.25 0.003\n",
    ],
)
def test_events_however_saved(tmp_path, text):
    np.testing.assert_allclose(read_rows(tmp_path, text, EVENTS), [[1.1], [1.25]])


@pytest.mark.parametrize(
    "text",
    [
        "1.1 5e19\n1.2 6e19\n",
        "1,1;5,0E+19\n1,2;6,0E+19\n",
        "4711, 1.1, 5e19\n4711, 1.2, 6e19\n",
        "time,nl,nl_err\n1.1,5e19,1e18\n1.2,6e19,1e18\n",
        "chord_2\tsigma\tTIME\n5e19\t1e18\t1.1\n6e19\t1e18\t1.2\nnan\t\t1.3\n",
        "time,nl,dnl\n#N/A,4e19,1\n1.1,5e19,1\n1.15,#DIV/0!,1\n1.2,6e19,1\n",
        "time;nl\n1,1;5.0e19\n1,2;6.0e19\n",
        "t [ms],nL [1e15 cm^-2]\n1100,5\n1200,6\n",
    ],
)
def test_an_interferometer_however_saved(tmp_path, text):
    np.testing.assert_allclose(read_rows(tmp_path, text, SIGNAL), [[1.1, 5e19], [1.2, 6e19]])


@pytest.mark.parametrize(
    ("text", "columns", "cause"),
    [
        ("time\n1,105\n1,230\n", EVENTS, "decimals or thousands"),
        ("1.1 1.102\n1.25 1.253\n", EVENTS, "1.1 in the first column is not a shot"),
        ("von,bis\n1100,1102\n", EVENTS, 'Name one column "time"'),
        ("lauf,time\n1,1.1\n1,1.3\n2,1.0\n2,1.2\n", EVENTS, '"lauf" was not understood'),
        ("time,a,b\n1,5e19,6e19\n", SIGNAL, "which of .* is the line integral"),
        ("time,n [m^-3]\n1,5e19\n", SIGNAL, r"in m\^-2"),
        ("1.1 5e19\n1.2\n", SIGNAL, "line 2 has 1 cells"),
    ],
)
def test_the_cause_is_named(tmp_path, text, columns, cause):
    with pytest.raises(ProfileError, match=rf"table\.txt: .*{cause}"):
        read_rows(tmp_path, text, columns)
