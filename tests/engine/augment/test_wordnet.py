import zipfile

import nltk
import pytest

from engine.augment import wordnet as source
from engine.errors import InputError


@pytest.mark.usefixtures("wordnet")
def test_synonyms_are_real_and_in_order():
    synonyms = source.synonyms("car")
    assert {"automobile", "cable car"} <= set(synonyms)
    assert "car" not in synonyms
    assert list(synonyms) == sorted(synonyms)
    assert source.synonyms("xqzzy") == ()


@pytest.mark.skipif(not source.DEBIAN_FOLDER.is_dir(), reason="the stand-in download is made of Debian's files")
def test_with_no_copy_wordnet_is_downloaded_and_read_from_the_archive(no_wordnet, monkeypatch):
    def download(package, **options):
        (no_wordnet / "corpora").mkdir()
        with zipfile.ZipFile(no_wordnet / f"corpora/{package}.zip", "w") as archive:
            for file in source.DEBIAN_FOLDER.glob("*.*"):
                archive.write(file, f"wordnet/{file.name}")
        return True

    monkeypatch.setattr(nltk, "download", download)
    assert "automobile" in source.synonyms("car")


def test_with_no_network_the_message_names_the_command(no_wordnet):
    with pytest.raises(InputError, match="apt-get install wordnet-base"):
        source.find_wordnet()


def test_nltks_reason_is_passed_on_with_a_hint_that_needs_no_root(no_wordnet, monkeypatch):
    monkeypatch.setattr("nltk.download", lambda *_, print_error_to, **__: print("[nltk_data] 407", file=print_error_to))
    with pytest.raises(InputError, match=r"downloaded \(407\).*Without root"):
        source.find_wordnet()
