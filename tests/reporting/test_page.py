"""The report, in headless Chromium."""

import json
import os
import shutil

import numpy as np
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import sgspark
from sgspark.evaluate import Score
from tests.corpora import save_model

MARKUP = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=alert(1)>",
    "<!--",
    "__proto__",
    "{{7*7}}",
]
FLAGS = ["headless", "disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver) and not os.environ.get("CI"):
        pytest.skip("needs Debian's chromium and chromium-driver")
    assert driver, "with no driver named, Selenium would download one"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*FLAGS, "host-resolver-rules=MAP * ~NOTFOUND", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.set_window_size(1300, 1000)
        yield browser


def open_page(browser, file):
    """Opens it, and checks that it asked for nothing else and met no error."""
    browser.get_log("performance")
    browser.get(file.as_uri())
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    asked = {event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"}
    assert {url for url in asked if not url.startswith(("data:", "chrome:"))} == {file.as_uri()}
    assert browser.get_log("browser") == []


def texts(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def test_the_page_shows_the_model_and_searches_it_and_words_stay_text(browser, tmp_path):
    words = [*MARKUP, "Snow", "snowy", "rain"]
    vectors = dict(zip(words, np.random.default_rng(0).normal(size=(8, 4)), strict=True))
    model = sgspark.load(save_model(tmp_path / "model", vectors, tokenized=False))
    scores = [Score(MARKUP[1], "spearman", 0.625, 3, 4, "pairs")]
    sgspark.report(model, tmp_path / "page.html", scores, title=MARKUP[0])
    open_page(browser, tmp_path / "page.html")
    assert texts(browser, "h2") == [
        "Map",
        "Neighbours",
        "Loss",
        "Time per stage",
        "Scores",
        "Model",
        "Input",
        "Settings",
    ]
    assert (browser.title, texts(browser, "img")) == (f"{MARKUP[0]} · sgspark", [])
    assert texts(browser, "#scores tr")[1] == f"{MARKUP[1]} spearman 0.625 3 of 4 pairs (75.0%)"
    assert {"known tokens 90", "sampling.window 5"} <= set(texts(browser, "#input tr, #settings tr"))
    assert texts(browser, "#map text")[1:] == words[1:]

    def shows(word):
        ranking = model.most_similar(word)
        return texts(browser, "#results button, #results span") == [t for w, c in ranking for t in (w, f"{c:.3f}")]

    box = browser.find_element(By.ID, "query")
    box.send_keys("sno")
    assert texts(browser, "#results button") == ["Snow", "snowy"]
    box.send_keys("w")
    assert shows("Snow")
    browser.find_element(By.CSS_SELECTOR, "#results button").click()
    assert shows(model.most_similar("Snow")[0][0])
    browser.find_element(By.CSS_SELECTOR, "#word-3 text").click()
    assert shows("__proto__")
    assert (texts(browser, "img"), browser.get_log("browser")) == ([], [])


def test_an_imported_model_of_one_word_has_a_page_too(browser, tmp_path):
    (tmp_path / "one.txt").write_text("only 1 2\n")
    sgspark.report(sgspark.import_vectors(tmp_path / "one.txt", tmp_path / "model"), tmp_path / "page.html")
    open_page(browser, tmp_path / "page.html")
    assert texts(browser, "h2") == ["Map", "Neighbours", "Scores", "Model"]
