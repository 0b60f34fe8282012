"""The native code that walks a table of calls, and shares its parts among threads.

A part is offered to a helper thread through a mailbox: a word that holds 0, the part's address,
or that address plus 1 once the helper has taken it. A part that nobody has taken by the time it
is needed is taken back. So a helper that is asleep, starved or lost in a fork costs only speed.
"""

from __future__ import annotations

from dataclasses import dataclass

from .code import Code

WALK = """
define void @walk(ptr %table) #0 {
start:
  br label %call
call:
  %row = phi ptr [%table, %start], [%next, %call]
  %kernel = load ptr, ptr %row
  %next = call ptr %kernel(ptr %row)
  %end = icmp eq ptr %next, null
  br i1 %end, label %done, label %call
done:
  ret void
}
"""


@dataclass(frozen=True)
class Gate:
    """End the walk if a flag is set. With a flag that is always set, it closes a table."""

    def write(self, code: Code) -> None:
        flag = code.do(f"load volatile i8, ptr {code.argument('ptr')}")
        code.when(code.do(f"icmp ne i8 {flag}, 0"), "ret ptr null")


@dataclass(frozen=True)
class Again:
    """Count a step, and go back to the top of the table unless the count has reached a limit."""

    def write(self, code: Code) -> None:
        count, limit, top = (code.argument("ptr") for _ in range(3))
        steps = code.do(f"add i64 {code.do(f'load i64, ptr {count}')}, 1")
        code.lines.append(f"store i64 {steps}, ptr {count}")
        more = code.do(f"icmp slt i64 {steps}, {code.do(f'load i64, ptr {limit}')}")
        code.when(more, f"ret ptr {code.do(f'load ptr, ptr {top}')}")


@dataclass(frozen=True)
class Offer:
    """Put a part in a mailbox. If another step is using the mailbox, do the part now."""

    def write(self, code: Code) -> None:
        mailbox, part, walk = code.argument("ptr"), code.argument(), code.argument("ptr")
        refused = code.do(f"xor i1 {_swap(code, mailbox, '0', part)}, true")
        code.when(refused, _walk(code, walk, part))


@dataclass(frozen=True)
class Collect:
    """Take an offered part back and do it, or wait for the helper that has it."""

    def write(self, code: Code) -> None:
        mailbox, part, walk = code.argument("ptr"), code.argument(), code.argument("ptr")
        pause = code.argument("ptr")
        code.when(_swap(code, mailbox, part, "0"), _walk(code, walk, part))
        taken = code.do(f"add i64 {part}, 1")

        def wait(spins: str, _: object) -> None:
            now = code.do(f"load atomic i64, ptr {mailbox} acquire, align 8")
            code.when(code.do(f"icmp ne i64 {now}, {taken}"), "br label %collected")
            _rest(code, spins, pause)

        code.repeat(str(2**62), wait)
        code.lines += ["br label %collected", "collected:"]


@dataclass(frozen=True)
class Serve:
    """A helper's side: wait for a part, do it, and start over. End the walk if none comes."""

    def write(self, code: Code) -> None:
        mailbox, walk, pause = (code.argument("ptr") for _ in range(3))
        part = code.name()

        def look(spins: str, _: object) -> None:
            code.lines.append(f"{part} = load atomic i64, ptr {mailbox} monotonic, align 8")
            code.when(code.do(f"icmp ne i64 {part}, 0"), "br label %take")
            _rest(code, spins, pause)

        code.repeat(code.argument(), look)
        code.lines += ["ret ptr null", "take:"]
        offered = code.do(f"and i64 {part}, -2")  # a part that is already taken will not match
        mine = _swap(code, mailbox, offered, code.do(f"add i64 {offered}, 1"))
        done = f"store atomic i64 0, ptr {mailbox} release, align 8"
        code.when(mine, f"{_walk(code, walk, offered)}\n{done}")
        code.lines += ["ret ptr %row", "unused:"]


def _swap(code: Code, mailbox: str, old: str, new: str) -> str:
    """Replace `old` by `new` in one step. Returns whether `old` was there."""
    both = code.do(f"cmpxchg ptr {mailbox}, i64 {old}, i64 {new} acq_rel acquire")
    return code.do(f"extractvalue {{i64, i1}} {both}, 1")


def _walk(code: Code, walk: str, part: str) -> str:
    return f"call void {walk}(ptr {code.do(f'inttoptr i64 {part} to ptr')})"


def _rest(code: Code, spins: str, pause: str) -> None:
    """Spin politely, and now and then let the system run somebody else on this core."""
    if code.target.x86:
        code.intrinsic("x86.sse2.pause", "void")
    due = code.do(f"icmp eq i64 {code.do(f'and i64 {spins}, 255')}, 255")
    code.when(due, f"{code.name()} = call i32 {pause}()")
