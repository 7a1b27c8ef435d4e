"""Records of cases as Markdown."""

import statistics

LEGEND = """\
Times are warm medians, with half the interquartile range and the number of runs. "faster" is the
fastest peer's time over ours. T is SciPy's cKDTree, building and querying 12 neighbours of the same
rows on all cores. A peer shown as "> ..." was stopped then. "differ by" is relative to the largest
value, and an ARI is with the peer's labels unless it says otherwise.
Memory is the peak of our process, and its rise once the input and the compiled code are loaded.
"First call" imports, loads or compiles, and runs on a small input."""
_COLUMNS = "Work", "Input", "gpucvi", "Peer", "Ratio", "Floor", "Goal", "Answers"
_COSTS = "Memory", "Beyond input", "First call"
_GPU_COSTS = "GPU memory", "Upload", "Download"


def heading(cuda):
    columns = *_COLUMNS, *_COSTS, *(_GPU_COSTS if cuda else ())
    return f"{_line(columns)}\n{_line(['---'] * len(columns))}"


def row(record, cuda):
    ours, peer = record["ours"], record.get("peer")
    if "times" not in ours:
        cause = ours.get("error") or f"stopped after {_seconds(ours['seconds'])}"
        return _line([record["name"], record["input"], f"**failed**: {cause[:300]}"])
    memory = {kind: _bytes(ours.get(kind)) for kind in ("whole", "extra")}
    if record["memory"] and (kind := record["memory"][0]) in ours:
        most = record["memory"][1]
        memory[kind] += f" ({most} GB {_verdict(ours[kind] <= most * 1e9)})"
    answers = (peer or {}).get("answers", "")
    if "truth" in record and not answers.startswith(("equal", "ARI", "SHAPES")):
        answers = f"ARI {record['truth']:.2f} with the truth"
    cells = [record["name"], record["input"], _timing(ours), _peers(record), _ratio(record)]
    cells += [_bound(record, "floor"), _bound(record, "goal"), answers]
    cells += [*memory.values(), _seconds(ours["first"])]
    if cuda:
        cells += [_bytes(ours["device"]), _seconds(ours["upload"]), _seconds(ours["download"])]
    return _line(cells)


def summary(records):
    """Return the lines that end a group."""
    done = [record for record in records if "times" in record["ours"]]
    lists = {"Failed": [_name(record) for record in records if "times" not in record["ours"]]}
    for kind in "floor", "goal":
        if bounded := [record for record in done if _meets(record, kind) is not None]:
            missed = [_name(record) for record in bounded if not _meets(record, kind)]
            lists[f"Of {len(bounded)} {kind}s, missed"] = missed
    lines = []
    # A "cost" case is timed beside other work, as a yardstick, and not beside a peer.
    races = [record for record in done if record["measure"] != "cost" and record["peer"]]
    if races:
        races.sort(key=_speed)
        mean = statistics.geometric_mean(map(_speed, races))
        lines.append(
            f"- Geometric mean: {mean:.2f}x the fastest peer's speed, over the {len(races)} cases "
            "that have one. A stopped peer counts at its limit."
        )
        for title, low, high in ("Losses among them", 0, 1), ("Wins under 2x", 1, 2):
            within = (record for record in races if low <= _speed(record) < high)
            lists[title] = [f"{_name(record)} {_speed(record):.2f}x" for record in within]
    return lines + [f"- {title}: {'; '.join(names) or 'none'}." for title, names in lists.items()]


def _speed(record):
    return record["peer"]["seconds"] / record["ours"]["seconds"]


def _meets(record, kind):
    """Tell whether the floor or goal is met; None without one, or without the peer to tell."""
    bound, peer = record[kind], record["peer"]
    if bound is not None and record["measure"] == "seconds":
        return record["ours"]["seconds"] <= bound
    if bound is None or not peer:
        return None
    met = _speed(record) >= (bound if record["measure"] == "speed" else 1 / bound)
    return None if peer.get("stopped") and not met else met


def _bound(record, kind):
    if record[kind] is None:
        return ""
    unit = {"speed": "x", "cost": _cost_unit(record), "seconds": " s"}[record["measure"]]
    return f"{record[kind]:g}{unit} {_verdict(_meets(record, kind))}"


def _verdict(met):
    return {True: "met", False: "**missed**", None: "unknown"}[met]


def _cost_unit(record):
    return " T" if any(peer["name"] == "T" for peer in record["peers"]) else "x the time"


def _ratio(record):
    if not (peer := record["peer"]):
        return ""
    if record["measure"] == "cost":
        return f"{'< ' * ('stopped' in peer)}{_digits(1 / _speed(record))}{_cost_unit(record)}"
    speed = _speed(record)
    text = f"{_digits(speed)}x faster" if speed >= 1 else f"**{_digits(speed)}x its speed**"
    return "> " * ("stopped" in peer) + text


def _peers(record):
    notes = [f"{each['name']}: {each['error'][:80]}" for each in record["peers"] if "error" in each]
    if peer := record["peer"]:
        timing = f"> {_seconds(peer['seconds'])}" if "stopped" in peer else _timing(peer)
        notes.insert(0, f"{peer['name']} {timing}")
    return "; ".join(notes)


def _timing(side):
    times, middle = side["times"], side["seconds"]
    if len(times) == 1:
        return f"{_seconds(middle)} ({side['part'] or 'once'})"
    low, _, high = statistics.quantiles(times, method="inclusive")
    return f"{_seconds(middle)} ±{(high - low) / 2 / middle:.0%} ({len(times)})"


def _seconds(value):
    if value is None:
        return ""
    return f"{_digits(value)} s" if value >= 1 else f"{_digits(value * 1e3)} ms"


def _digits(value):
    return f"{float(f'{value:.3g}'):,g}"


def _bytes(value):
    return "" if value is None else f"{value / 1e6:,.0f} MB"


def _name(record):
    return f"{record['name']} ({record['input']})" if record["input"] else record["name"]


def _line(cells):
    return "| " + " | ".join(cell.replace("|", "/") for cell in cells) + " |"
