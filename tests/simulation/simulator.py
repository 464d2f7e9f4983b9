"""Takes a scenario through its days and mishaps, and holds what is stored and what was done to a clean run."""

import re
import signal
from collections import Counter, defaultdict
from contextlib import chdir
from glob import glob
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import nest_fast as nest
from nest_fast import reference
from nest_fast.io.segments import is_segment_folder
from tests.commands import jsonl, records
from tests.simulation.lives import DONE, FED, STOPPED, Life, live, outcome_of
from tests.simulation.scenarios import END, POISONS, scenario_of

MISHAPS = ["kill", "kill", "kill", "interrupt", "bug"]
STAMPED = ("nest.clock", "nest.retry")  # with the time of the call, which a session and a feed choose differently


def simulate(seed):
    """Returns counts of what happened, or raises an AssertionError."""
    with TemporaryDirectory() as folder, chdir(folder):
        return Simulation(seed).run()


def stored_logs():
    """One, or a folder of them. A kill may leave a folder that is not yet a log."""
    if is_segment_folder("old") and (old := nest.read_log("old")):
        rest = nest.read_log("log")[old.stop :]
        Path("whole").write_bytes(old.to_jsonl() + rest.to_jsonl())
        return [nest.read_log("whole")]
    paths = ["log"] if is_segment_folder("log") else ["log", *glob("log/*.jsonl"), *glob("log/*/")]
    return [nest.read_log(path) for path in {*map(Path, paths)} if path.is_file() or is_segment_folder(str(path))]


def history_of(log, key):
    """Less what an upgrade adds, and what is counted across keys: offsets, and the numbers of uids."""
    lines = (each.to_json().decode() for each in log.select(key=key) if each.fact_type not in STAMPED)
    return [re.sub(r'#\d+|"offset":\d+', "", line) for line in lines if '"extra"' not in line]


def requests_of(log):
    """Each service request, and whether it has been answered."""
    facts = [each for each in log.select(kind="domain.fact") if "uid" in each.data]
    answered = {each.data["uid"] for each in facts if re.fullmatch(r"out\d|service.failed", each.fact_type)}
    return [(each, each.data["uid"] in answered) for each in facts if each.fact_type == "service.request"]


def has_calls_at_once(log):
    at_once = 0
    for each in log.select(kind="domain.fact"):
        at_once += ("uid" in each.data) * (1 if each.fact_type == "service.request" else -1)
        if at_once > 1:
            return True
    return False


class Simulation:
    def __init__(self, seed):
        self.scenario, self.random = scenario_of(seed), Random(f"mishaps {seed}")
        self.counts = Counter({self.scenario.entrance: 1, "segments": len(self.scenario.store)})
        self.counts["upgrades"] = int(self.scenario.is_upgraded)
        self.numbers = count()
        self.asks = self.random.random() < 0.7
        self.may_repeat = set()  # (life, key, uid)
        self.left_in_doubt = set()  # keys with an intention that nobody asked to have discharged again
        self.overtaken = set()

    def run(self):
        scenario, random = self.scenario, self.random
        for day, facts in enumerate(scenario.days):
            Path(f"day{day}").write_bytes(jsonl(facts))
            files = [day, *random.sample(range(day), random.randint(0, day))]
            for mishap in [*random.sample(MISHAPS, random.randint(0, 2)), None] + [None] * (random.random() < 0.3):
                random.shuffle(files)
                after = random.randrange(random.choice([12, 40, 120]))
                self.live(Life(next(self.numbers), day + 1, files, self.asks, mishap, after))
            if is_segment_folder("log") and random.random() < 0.5:
                mishap, after = random.choice(["kill", None]), random.randrange(20)
                self.live(Life(next(self.numbers), day + 1, [], True, mishap, after, archives=True))
        self.counts.update(archives=is_segment_folder("old"), checkpoints=len(glob("**/*checkpoint*", recursive=True)))
        self.check_histories(stored_logs())
        if self.asks and random.random() < 0.5:
            self.live(Life(next(self.numbers), len(scenario.days), [0], False, None, 0, retries=True))
            self.check_histories(stored_logs(), is_retried=True)
        self.check_effects(stored_logs())
        return self.counts

    def live(self, life):
        logs = stored_logs()
        for request in (each for log in logs for each, is_answered in requests_of(log) if not is_answered):
            if life.asks or self.scenario.functions[request.data["instruction"]][1]:
                self.may_repeat.add((life.number, request.key, request.data["uid"]))
            else:
                self.left_in_doubt.add(request.key)
        held = Counter(each.key for log in logs for each in log.select(fact_type=FED))
        status = live(self.scenario, life, held)
        endings = {None: [DONE], "kill": [DONE, -signal.SIGKILL]}.get(life.mishap, [DONE, STOPPED])
        assert status in endings, f"{life} ended with {status}:\n{Path('said').read_text()}"
        if status != DONE:
            self.counts[life.mishap] += 1
        if status == STOPPED:  # an answer that has arrived is committed, though an earlier call of its key has none
            open_keys = set()
            for request, is_answered in (each for log in stored_logs() for each in requests_of(log)):
                if not is_answered:
                    open_keys.add(request.key)
                elif request.key in open_keys:
                    self.overtaken.add(request.key)

    def check_effects(self, logs):
        """Each has its intention on the log, and each answer its effect. Only what was asked for is done twice."""
        calls = defaultdict(list)
        for life, key, bind, uid, idempotency_key in records(Path("effects")):
            calls[key, uid].append((life, idempotency_key, self.scenario.functions[bind][1].get("pure")))
        requests = {(each.key, each.data["uid"]): answered for log in logs for each, answered in requests_of(log)}
        assert all(each in calls for each, answered in requests.items() if answered), "an answer had no call"
        for (key, uid), made in calls.items():
            lives, idempotency_keys, is_pure = zip(*made, strict=True)
            if not is_pure[0]:
                assert (key, uid) in requests, f"the effect of {uid} on {key} has no intention on the log"
                assert len(set(idempotency_keys)) == 1, f"{uid} on {key} changed its idempotency key"
                is_asked = len(set(lives)) == len(lives) and all((n, key, uid) in self.may_repeat for n in lives[1:])
                assert is_asked, f"{uid} on {key} was repeated unasked, in lives {lives}"
                self.counts.update(effects=1, repeats=len(lives) - 1)

    def check_histories(self, logs, is_retried=False):
        for key in sorted({each["key"] for each in self.scenario.facts()}):
            facts = [each for each in self.scenario.facts() if each["key"] == key]
            fed = [each.data for log in logs for each in log.select(key=key, fact_type=FED)]
            assert fed == [each["payload"]["data"] for each in facts], f"{key} was not fed each of its facts once"
            self.counts["faults"] += sum(len(log.select(key=key, fact_type="nest.failed")) for log in logs)
            if key in POISONS or key in self.left_in_doubt or key in self.overtaken:
                continue
            clean = self.clean_run(facts, is_retried)
            if self.scenario.is_live and has_calls_at_once(clean):  # a session takes their answers as they come
                continue
            expected, found = history_of(clean, key), [each for log in logs for each in history_of(log, key)]
            if is_retried and self.scenario.is_live:  # a session stamps the answer even if the key has closed
                expected, found = ([re.sub(r',"at":\d+', "", each) for each in lines] for lines in (expected, found))
            for at, (ours, theirs) in enumerate(zip([*found, "the end"], [*expected, "the end"], strict=False)):
                assert ours == theirs, f"tuple {at} of {key} is\n{ours}\nand in a clean run\n{theirs}"
            self.counts.update(histories=1, retried=len(clean.select(fact_type="nest.retry")))

    def clean_run(self, facts, is_retried):
        """One key alone, in the reference, with plain functions, a fact at a time."""
        declines = True
        host = reference.FunctionHost(dict.fromkeys(self.scenario.functions, lambda scope: outcome_of(scope, declines)))
        machine = reference.Machine(reference.load_pipeline(self.scenario.document), controllers=[host])
        for each in facts:
            machine.settle([each])
        until = END if self.scenario.is_timed and not self.scenario.is_live else 0
        machine.advance(until)
        if is_retried:
            declines = False
            machine.retry()
            machine.advance(until)
        return machine.log
