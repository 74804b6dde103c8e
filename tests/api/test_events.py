import json

import httpx

from tests.support.deployment import bearer
from tests.support.homes import tiny


def events(answer):
    fields = {}
    for line in answer.iter_lines():
        if line:
            fields.update([line.split(": ", 1)])
        elif "data" in fields:
            yield fields["event"], json.loads(fields.pop("data"))


def test_a_finished_run_gives_its_rounds_then_itself_and_resumes_after_an_id(served):
    path = f"/v1/runs/{served.run}"
    whole = [*(("round", record) for record in served.items(f"{path}/rounds")), ("run", served.get(path))]
    assert list(events(served.http.get(f"{path}/events"))) == whole
    assert list(events(served.http.get(f"{path}/events", headers={"Last-Event-ID": "2"}))) == whole[2:]
    assert served.http.get("/v1/runs/nope/events").status_code == 404


def test_a_stream_follows_the_run_and_ends_with_it_or_with_its_token(served):
    run = served.start_run(tiny())
    token = served.http.post("/v1/tokens", json={"household": None}).json()
    url = served.http.base_url.join(f"/v1/runs/{run}/events")
    with served.http.stream("GET", url) as kept, httpx.stream("GET", url, headers=bearer(token["token"])) as cut:
        streams = events(kept), events(cut)
        assert [next(stream)[1]["state"] for stream in streams] == ["waiting", "waiting"]
        served.http.delete(f"/v1/tokens/{token['id']}").raise_for_status()
        assert list(streams[1]) == []
        served.http.post(f"/v1/runs/{run}/stop").raise_for_status()
        assert [data["state"] for _, data in streams[0]] == ["stopped"]
