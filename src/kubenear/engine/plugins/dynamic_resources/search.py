"""The allocator: a depth-first search for devices on one node, which finds the solution that kube-scheduler's finds.

It goes through the claims, their requests and the alternatives of each, and then through the devices as listed. It
leaves out only branches that cannot hold a solution, and gives up after a number of steps.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from kubenear.engine.plugins.dynamic_resources.offers import Candidate, Offer, Requests, Unanswered
from kubenear.model.devices import MOST_DEVICES_IN_A_CLAIM, Attribute, Device, DeviceId
from kubenear.model.release import Release

STEPS = 20_000
"""How many devices one node's search may try."""

_MISSING_KEY_ADVICE = (
    ". consider using CEL optional chaining (.? followed by orValue()) or guarding the check with has() "
    "for optional fields"
)


class Verdict(IntEnum):
    NO_FIT = 0
    FITS = 1
    INVALID_POOLS = 2
    """Nothing fits, and a pool that might have helped was passed over."""
    OUT_OF_STEPS = 3
    ERROR = 4


class SearchError(Exception):
    """It fails the pod's whole attempt. With the number of a claim, the text goes after that claim's name."""

    def __init__(self, text: str, claim: int | None = None) -> None:
        super().__init__(text)
        self.text, self.claim = text, claim


class _OutOfStepsError(Exception):
    pass


class Pick(NamedTuple):
    alternative: int
    position: int


class Search:
    """A *position* is a device's place in the order in which the node's devices are tried."""

    def __init__(self, requests: Requests, offers: Sequence[Offer], release: Release, steps: int = STEPS) -> None:
        self.requests, self._offers, self._release = requests, offers, release
        self._budget = self._steps = steps
        self.candidates: list[Candidate] = []
        self.devices: list[Device] = []
        self._offer_at: list[int] = []
        self._stops_with: SearchError | None = None
        """Before 1.35, the error for running past the last candidate and into an invalid pool."""
        for number, offer in enumerate(offers):
            pool = offer.pool
            if release.skips_incomplete_and_invalid_pools and (pool.why_invalid or pool.is_incomplete):
                continue
            if pool.why_invalid:
                self._stops_with = SearchError(f"pool {pool.id.pool} is invalid: {pool.why_invalid}")
                break
            self.candidates += offer.candidates
            self.devices += offer.devices
            self._offer_at += [number] * len(offer.devices)
        self._counters = [dict(offer.counters) for offer in offers]
        self._room = [each.room for each in self.candidates]
        self._picked = [0] * len(self.candidates)
        """How often each has been picked, for these claims or by `replicas`."""
        self.error: SearchError | None = None
        self.next_pod()

    def next_pod(self) -> None:
        """Start on the same claims again. What has been picked stays taken."""
        self._steps = self._budget
        self.picks: list[Pick] = []
        self._claims_at: dict[int, list[int]] = {}
        self._sizes = [0] * self.requests.claim_count
        self._values: list[list[Attribute | None]] = [[] for _ in self.requests.constraints]

    def device_id(self, position: int) -> DeviceId:
        return DeviceId(*self._offers[self._offer_at[position]].pool.id, self.devices[position].name)

    def run(self) -> Verdict:
        """If the claims fit, `picks` is the solution afterwards."""
        try:
            self._all = self._all_devices()
            self._check_sizes()
            if not self._is_hopeless() and self._from_request(0):
                return Verdict.FITS
        except SearchError as error:
            self.error = error
            return Verdict.ERROR
        except _OutOfStepsError:
            return Verdict.OUT_OF_STEPS
        return Verdict.INVALID_POOLS if any(offer.pool.why_invalid for offer in self._offers) else Verdict.NO_FIT

    def replicas(self, most: int) -> int:
        """How many times over the claims can be allocated, one pod after another. They may not ask for admin access."""
        for count in range(most):
            if self.run() is not Verdict.FITS:
                return count
            self.next_pod()
        return most

    def _all_devices(self) -> dict[int, list[int]]:
        """For each alternative that asks for all devices, the positions of those that it means."""
        found = {}
        for number, (claim, _, request, _, _) in enumerate(self.requests.alternatives):
            if request.count is not None:
                continue
            for pool in (offer.pool for offer in self._offers):
                if pool.is_incomplete or pool.why_invalid:
                    state = "being updated" if pool.is_incomplete else "invalid"
                    problem = f"asks for all devices, but resource pool {'/'.join(pool.id)} is currently {state}"
                    raise SearchError(f", request {request.name.rpartition('/')[2]}: {problem}", claim)
            positions = range(len(self.candidates))
            found[number] = [each for each in positions if self._selects(number, each) and self._has_room(number, each)]
        return found

    def _count(self, alternative: int) -> int:
        return self.requests.alternatives[alternative].request.count or len(self._all[alternative])

    def _check_sizes(self) -> None:
        least = [0] * self.requests.claim_count
        for choices in self.requests.choices:
            least[self.requests.alternatives[choices[0]].claim] += min(map(self._count, choices))
        for claim, size in enumerate(least):
            if size > MOST_DEVICES_IN_A_CLAIM:
                problem = f"number of requested devices {size} exceeds the claim limit of {MOST_DEVICES_IN_A_CLAIM}"
                raise SearchError(f": {problem}", claim)

    def free_for(self, alternative: int) -> list[int]:
        """The positions of the devices that could be picked for an alternative if nothing else were."""
        admin_access = self.requests.alternatives[alternative].request.admin_access
        return [
            position
            for position, candidate in enumerate(self.candidates)
            if candidate.is_free_for(alternative, admin_access) and self._has_counters(position)
        ]

    def _is_hopeless(self) -> bool:
        """Whether plain counting shows that there is no solution, and the search could meet no error on its way."""
        if self._stops_with or self._all:
            return False
        if any(isinstance(each, Unanswered) for candidate in self.candidates for each in candidate.selected):
            return False
        needed = 0
        usable: set[int] = set()
        for choices in self.requests.choices:
            free = [self.free_for(each) for each in choices]
            if all(len(positions) < self._count(each) for each, positions in zip(choices, free, strict=True)):
                return True
            if not self.requests.alternatives[choices[0]].request.admin_access:
                needed += min(map(self._count, choices))
                usable.update(*free)
        return needed > len(usable) and not any(self.candidates[each].is_shareable for each in usable)

    def _from_request(self, index: int) -> bool:
        if index == len(self.requests.choices):
            return True
        for number in self.requests.choices[index]:
            count = self._count(number)
            if count == 0 or self._sizes[self.requests.alternatives[number].claim] + count > MOST_DEVICES_IN_A_CLAIM:
                continue
            if self._take_all(index, number) if number in self._all else self._take_some(index, number, count, 0):
                return True
        return False

    def _take_all(self, index: int, number: int) -> bool:
        before, alternative = len(self.picks), self.requests.alternatives[number]
        for position in self._all[number]:
            if self._is_taken(number, position) or not self._is_usable(number, position):
                break
            if not self._meets_constraints(number, position):
                problem = (
                    f"cannot add device {self.device_id(position)} because a claim constraint would not be satisfied"
                )
                raise SearchError(
                    f", request {alternative.request.name.rpartition('/')[2]}: {problem}", alternative.claim
                )
            self._pick(number, position)
        else:
            if self._from_request(index + 1):
                return True
        while len(self.picks) > before:
            self._unpick()
        return False

    def _take_some(self, index: int, number: int, count: int, start: int) -> bool:
        """Pick `count` more devices from `start` on. Once one has led nowhere, its equals are not tried instead."""
        if count == 0:
            return self._from_request(index + 1)
        tried = set()
        for position in range(start, len(self.candidates)):
            if self._is_taken(number, position) or not self._selects(number, position):
                continue
            if not self._picked[position]:
                likeness = self.candidates[position], self._offer_at[position]
                if likeness in tried:
                    continue
                tried.add(likeness)
            self._steps -= 1
            if self._steps < 0:
                raise _OutOfStepsError
            if self._is_usable(number, position) and self._meets_constraints(number, position):
                self._pick(number, position)
                if self._take_some(index, number, count - 1, position + 1):
                    return True
                self._unpick()
        if self._stops_with:
            raise self._stops_with
        return False

    def _is_taken(self, number: int, position: int) -> bool:
        candidate, alternative = self.candidates[position], self.requests.alternatives[number]
        if alternative.request.admin_access:
            return not candidate.is_shareable and alternative.claim in self._claims_at.get(position, ())
        return candidate.in_use or (self._picked[position] > 0 and not candidate.is_shareable)

    def _selects(self, number: int, position: int) -> bool:
        answer = self.candidates[position].selected[number]
        if isinstance(answer, Unanswered):
            raise self._error_for(answer, number, position)
        return answer

    def _error_for(self, answer: Unanswered, number: int, position: int) -> SearchError:
        alternative, error = self.requests.alternatives[number], answer.error
        if answer.selector is None:
            return SearchError(f": device {self.device_id(position)}: {error.text}", alternative.claim)
        advises = self._release.advises_on_missing_cel_key
        device = f" on device {self.device_id(position)}" if advises and not error.at_compile_time else ""
        advice = _MISSING_KEY_ADVICE if advises and error.is_missing_key else ""
        phase = "compile" if error.at_compile_time else "runtime"
        text = f": selector #{answer.selector}{device}: CEL {phase} error: {error.text}{advice}"
        if answer.of_class:
            return SearchError(f"class {alternative.device_class.name}{text}")
        return SearchError(text, alternative.claim)

    def _is_usable(self, number: int, position: int) -> bool:
        tolerated = self.candidates[position].tolerated[number]
        return tolerated and self._has_room(number, position) and self._has_counters(position)

    def _has_room(self, number: int, position: int) -> bool:
        amounts = self.candidates[position].amounts[number]
        if not amounts:
            return amounts is not None
        return all(amount <= left for amount, left in zip(amounts, self._room[position], strict=True))

    def _takes_counters(self, position: int) -> bool:
        """A device that is shared takes from the counters only once."""
        candidate = self.candidates[position]
        is_counted = candidate.is_shareable and (candidate.has_shares or self._picked[position] > 0)
        return bool(candidate.consumes) and not is_counted

    def _has_counters(self, position: int) -> bool:
        """As in kube-scheduler, a pool with any overdrawn counter gives out no device that takes from one."""
        if not self._takes_counters(position):
            return True
        left = self._counters[self._offer_at[position]]
        fits = all(amount <= left.get(counter, 0) for counter, amount in self.candidates[position].consumes)
        return fits and min(left.values(), default=0) >= 0

    def _meets_constraints(self, number: int, position: int) -> bool:
        for constraint in self.requests.alternatives[number].constraints:
            value, earlier = self.candidates[position].values[constraint], self._values[constraint]
            if value is None:
                return False
            if earlier and (value in earlier) == self.requests.constraints[constraint].distinct:
                return False
        return True

    def _pick(self, number: int, position: int) -> None:
        alternative, candidate = self.requests.alternatives[number], self.candidates[position]
        self._consume(number, position, 1)
        self._picked[position] += 1
        self._sizes[alternative.claim] += 1
        self._claims_at.setdefault(position, []).append(alternative.claim)
        for constraint in alternative.constraints:
            self._values[constraint].append(candidate.values[constraint])
        self.picks.append(Pick(number, position))

    def _unpick(self) -> None:
        number, position = self.picks.pop()
        alternative = self.requests.alternatives[number]
        for constraint in alternative.constraints:
            self._values[constraint].pop()
        self._claims_at[position].pop()
        self._sizes[alternative.claim] -= 1
        self._picked[position] -= 1
        self._consume(number, position, -1)

    def _consume(self, number: int, position: int, sign: int) -> None:
        """Take what the device uses up (sign 1), or give it back (sign -1). It must not count as picked meanwhile."""
        candidate = self.candidates[position]
        if self._takes_counters(position):
            for counter, amount in candidate.consumes:
                self._counters[self._offer_at[position]][counter] -= sign * amount
        if amounts := candidate.amounts[number]:
            room = zip(self._room[position], amounts, strict=True)
            self._room[position] = tuple([left - sign * amount for left, amount in room])
