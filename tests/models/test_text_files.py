"""Telling a text file's encoding, and what reading one costs at the start."""

import subprocess
import sys

import pytest

from kelm_models.io.reading import read_table

WORDS = [
    *((word, "gbk") for word in ("温度", "钢", "强度/MPa", "℃", "合格")),
    *((word, "cp1252") for word in ("°C", "µm", "Größe", "été", "€")),
]


@pytest.mark.parametrize(("word", "encoding"), WORDS)
def test_one_word_among_numbers_tells_the_encoding(word, encoding, tmp_path):
    path, numbers = tmp_path / "t.csv", [f"{0.37 * row:.3f},{row % 17}," for row in range(60)]
    path.write_text(f"{word},b,site\n" + "".join(f"{n}north\n" for n in numbers), encoding)
    assert read_table(path).names[0] == word
    path.write_text("a,b,site\n" + "".join(f"{n}{word}\n" for n in numbers), encoding)
    assert set(read_table(path).column("site")) == {word}


@pytest.mark.parametrize("name", ["a", "ab", "abc"])
def test_a_sample_of_utf_8_may_end_within_a_character(name, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(f"{name},site\r" + f"1,{'北方工厂' * 30}\r" * 2000, "utf-8")
    assert read_table(path).encoding == "utf-8"


def test_a_small_utf_8_file_loads_no_other_reader(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("日期,温度\n2024-01-31,1.5\n2024-02-01,2.5\n", "utf-8-sig")
    script = (
        "import sys, pandas\n"
        "from kelm_models.io.reading import read_table\n"
        "from kelm_models.io.writing import with_results\n"
        "with_results(read_table(sys.argv[1]), pandas.DataFrame({'prediction': [1, 2]}))\n"
        "heavy = {'chardet', 'psutil', 'python_calamine', 'scipy.io', 'xlsxwriter'}\n"
        "assert not (loaded := heavy & set(sys.modules)), loaded"
    )
    subprocess.run([sys.executable, "-c", script, path], check=True)
