"""Uses the HTML pages as a reader would.

Arguments: a report, a diff, and the name of their largest job.
"""

import json
import os
import pathlib
import shutil
import sys

from selenium import webdriver
from selenium.webdriver import Keys

page, diff = (pathlib.Path(path).as_uri() for path in sys.argv[1:3])
name = sys.argv[3]
options = webdriver.ChromeOptions()
options.binary_location = shutil.which("chromium")
flags = "headless disable-gpu disable-quic disable-background-networking disable-component-update"
for flag in flags.split() + ["window-size=1280,900"] + ["no-sandbox"] * (os.geteuid() == 0):
    options.add_argument(f"--{flag}")
options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})

with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
    def every(selector):
        return browser.find_elements("css selector", selector)

    def one(selector):
        return every(selector)[0]

    def press(*keys):
        browser.switch_to.active_element.send_keys(*keys)

    browser.get(page)
    assert one(".title").text == f"1. n-plus-one in {name}" and not every("img")

    assert not one(".waterfall").is_displayed()
    one("summary").click()
    assert len(every("[open] .lane.subject")) == 9 and one(".subject .critical").is_displayed()
    assert "</script>" in one("[open] dd").text
    press(Keys.ENTER)
    assert not one(".waterfall").is_displayed()

    def small_frame():
        return next(it for it in every(".frame") if it.text.startswith("clean up"))

    assert small_frame().size["width"] < one(".frames").size["width"] / 2
    small_frame().click()
    assert small_frame().size["width"] == one(".frames").size["width"] and len(every(".frame")) == 2
    press(Keys.ESCAPE)
    press(Keys.DOWN)
    press(Keys.DOWN)
    assert one(".status code").text == "load"
    one("[type=search]").send_keys("select")
    assert len(every(".frame.match")) == 1 and "71.7%" in one(".tools").text, one(".tools").text

    one(".charts").send_keys(Keys.RIGHT * 90)
    assert "p50 64 ms" in one(".charts").text, one(".charts").text

    def names():
        return [it.text for it in one("table").find_elements("css selector", "td:first-child")]

    assert names() == [name, "clean up"]
    next(it for it in every("th button") if it.text == "p99").click()
    assert names() == ["clean up", name]

    tree = every("#call-tree td:first-child")
    assert [it.text for it in tree[:2]] == [name, "load"]

    light = one("body").value_of_css_property("background-color")
    one("header button").click()
    assert one("body").value_of_css_property("background-color") != light

    browser.get(diff)
    assert one(".title").text == f"{name} (60 before, 60 after)" and not every("img")
    assert "1 → 9" in one("dl").text and "</script>" in one("td").text

    assert browser.get_log("browser") == []
    events = [json.loads(it["message"])["message"] for it in browser.get_log("performance")]
    sent = [it["params"] for it in events if it["method"] == "Network.requestWillBeSent"]
    urls = {it["request"]["url"] for it in sent if it["documentURL"] == page}
    assert urls - {"data:,"} == {page}, urls
