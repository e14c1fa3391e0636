"""The report, in Markdown."""

from collections import Counter

_PROOF = ("kernels", "fused", "sizes")


def tally(outcomes):
    counts = Counter(status for _, status, _, _ in outcomes)
    return ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))


def verdict(sections, rehearsed):
    """Whether this run lets the kernels become the default."""
    if rehearsed:
        return "This was a rehearsal on the CPU, at tiny sizes. It proves no kernel, and its times mean nothing."
    lacking = [name for name in _PROOF if {status for _, status, _, _ in sections.get(name, [])} != {"passed"}]
    if lacking:
        return f"The Triton kernels are not proven: these sections did not pass in full: {', '.join(lacking)}."
    return f"These Triton kernels are proven on this GPU: {', '.join(name for name, *_ in sections['kernels'])}."


def render(sections, logs, machine, rehearsed, seconds):
    everything = [outcome for outcomes in sections.values() for outcome in outcomes]
    lines = ["# GPU check", "", f"{tally(everything)}, in {seconds:.0f} s. {verdict(sections, rehearsed)}"]
    lines += ["", "```", machine, "```"]
    for section, outcomes in sections.items():
        lines += ["", f"## {section}", "", "| check | outcome | seconds | detail |", "| --- | --- | --- | --- |"]
        for name, status, taken, detail in outcomes:
            lines.append(f"| {name} | {status} | {taken:.1f} | {' '.join(detail.replace('|', '/').split())[:400]} |")
        if any(status == "failed" for _, status, _, _ in outcomes):
            log = logs[section]  # after a CUDA error every later check fails too, so the start matters most
            lines += ["", "```", log if len(log) <= 12_000 else f"{log[:9000]}\n...\n{log[-3000:]}", "```"]
    return "\n".join(lines) + "\n"
