"""The audit pages and the report, in headless Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import program

MARKUP = '</script><img src=x onerror="alert(1)"><b>cat</b> &amp; {{7*7}} <!--'
NAME = '"><i>ana</i>&x=#'
QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda m: "Security Policy" in m.text and problems.append(m.text))
    yield page
    assert not problems
    assert page.locator("body img, i").count() == 0
    page.close()


@pytest.fixture(scope="module")
def chat(server):
    """The fact is on the first page of turns, and its replies are on the second."""
    short = {"max_tokens": 4}
    server.post("turns", conversation=NAME, text=MARKUP, name="<i>Ana</i>")
    turn = {"role": "assistant", "text": "Filler.", "time": "2027-01-01T00:00:00Z"}
    notes = [{"key": "0", "slot": "<i>pet</i>", "event": "entity", "value": MARKUP}]
    turns = [turn | {"key": str(n)} for n in range(510)]
    server.post("transcripts", conversation=NAME, turns=turns, notes=notes)
    server.post("messages", conversation=NAME, text=f"And {MARKUP}", settings=short)
    for number in range(55):
        server.post("messages", conversation=f"other {number}", text="Hello", settings=short)
    return server


def sign_in(page, url, token):
    page.goto(url)
    page.get_by_label("token").fill(token)
    page.get_by_role("button").click()


def test_the_pages_need_the_token_and_their_cookie_opens_nothing_else(chat, page):
    sign_in(page, f"{chat.url}/audit/conversations", "wrong")
    expect(page.locator("main")).to_contain_text("not the server's token")
    sign_in(page, f"{chat.url}/audit/conversations", chat.TOKEN)
    expect(page.get_by_role("link", name=NAME)).to_be_visible()
    page.get_by_role("link", name="More").click()
    expect(page.locator("tr")).to_have_count(7)
    (cookie,) = page.context.cookies()
    headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    assert chat.request("GET", "/v1/audit/replies", headers=headers).status_code == 401


def test_from_a_search_to_why_and_on_to_the_recalled_turn(chat, page):
    sign_in(page, chat.url, chat.TOKEN)
    expect(page.locator("tr")).to_have_count(51)
    page.get_by_role("link", name="Older").click()
    expect(page.locator("tr")).to_have_count(7)
    page.get_by_label("Text").fill(MARKUP[:30])
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_label("Text")).to_have_value(MARKUP[:30])
    expect(page.locator("tr").nth(1)).to_contain_text(MARKUP)
    page.get_by_role("link", name="Why?").click()
    expect(page.locator("h1")).to_have_text(NAME)
    expect(page.locator("#prompt")).to_contain_text(MARKUP)
    expect(page.locator("#candidates tr").nth(1)).to_contain_text(f"<i>Ana</i>: {MARKUP}")
    page.locator("#candidates a").first.click()
    expect(page.locator("article:target p")).to_have_text(MARKUP)
    expect(page.locator("#turn-2 .slot")).to_contain_text('<i>pet</i> = "</script><img')
    expect(page.locator("#turn-2 .slot")).to_contain_text("confidence 1.00, an entity in turn 2")


def test_a_wrong_filter_is_explained(chat, page):
    sign_in(page, f"{chat.url}/audit?since=<i>soon</i>", chat.TOKEN)
    expect(page.locator(".error")).to_contain_text("'<i>soon</i>' cannot be read as a time")


def test_the_report_is_one_file_with_links_and_a_heatmap(agent, cli, page, tmp_path):
    for text in [MARKUP, *(f"Filler {n}" for n in range(5)), "And the cat?"]:
        last = agent.reply(NAME, text)
    cli("audit", "report", NAME)
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("article")).to_have_count(14)
    used = [f"{round(hit.score, 2):.1f}" for hit in last.context[:-1]]
    shown = page.locator("#heatmap tr.current td.used").all_inner_texts()
    assert list(map(float, shown)) == pytest.approx(list(map(float, used)), abs=0.11)
    page.locator("#turn-14 .links a").nth(1).click()
    expect(page.locator("article:target")).to_have_id(f"turn-{last.context[0].position}")
    page.locator("#turn-4 .why").click()
    expect(page.locator("#title")).to_contain_text("turn 4")
    assert len(fetched) == 1
