import pytest

from tfp_profiles import ProfileError
from tfp_profiles.data.species import Species, parse_species


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("carbon", Species("C", 6, 12)),
        ("C3+", Species("C", 3, 12)),
        ("ar+16", Species("Ar", 16, 40)),
        ("H+", Species("H", 1, 1)),
        ("D", Species("D", 1, 2)),
        ("3He", Species("He", 2, 3)),
    ],
)
def test_labels_are_parsed_and_read_back(label, expected):
    assert parse_species(label) == parse_species(str(expected)) == expected


@pytest.mark.parametrize("label", ["", "Xx", "C7+", "C0"])
def test_unknown_labels_are_refused(label):
    with pytest.raises(ProfileError, match="not a known ion"):
        parse_species(label)
