import re

from tests.support import ROOT


def test_one_module_imports_private_tensorflow_apis():
    pattern = re.compile(r"^\s*(from|import) tensorflow\.(python|core|compiler)\b", re.MULTILINE)
    paths = [path for path in (ROOT / "tfp_profiles").rglob("*.py") if pattern.search(path.read_text())]
    assert [path.name for path in paths] == ["tensorflow_internals.py"]
