"""Fixes for a topology spread constraint."""

from kubenear.advice.fixes.context import EditOptions, FixContext
from kubenear.advice.fixes.edits import Cost, Edit, removing, setting
from kubenear.advice.fixes.patch_target import ListItem
from kubenear.advice.words import domain_noun
from kubenear.engine.plugins.spread.filtering import PodTopologySpreadFilter
from kubenear.manifests.syntax.document import FieldPath
from kubenear.model.diagnostic import counted


def spread(context: FixContext) -> EditOptions:
    """Propose to adjust the DoNotSchedule constraint on the failed key, and then to stop requiring it."""
    key, noun = context.failure.subject, domain_noun(context.failure.subject)
    constraints = context.target.items("spec", "topologySpreadConstraints")
    on_key = [each for each in constraints if each.raw.get("topologyKey") == key]
    hard = [each for each in on_key if each.raw.get("whenUnsatisfiable") == "DoNotSchedule"]
    if not hard:
        return
    constraint = hard[-1]
    if not context.failure.even_when_empty:
        yield from _adjusted(context, constraint.path)
    gives_up = f"all replicas may then share one {noun}"
    if len(hard) < len(on_key):
        # The API server rejects a second ScheduleAnyway constraint on the same key.
        yield [Edit(f"drop the hard {noun} spread", gives_up, Cost.DROP, removing(constraint.path))]
    else:
        yield [_made_soft(constraint, f"make the {noun} spread ScheduleAnyway", gives_up)]


def _adjusted(context: FixContext, path: FieldPath) -> EditOptions:
    """Propose to change one field of the constraint, which stays DoNotSchedule."""
    key, noun = context.failure.subject, domain_noun(context.failure.subject)
    constraint, counts = context.failures.spread_state(key)

    def sharing(node: str) -> str:
        domain = context.cluster.nodes.labels_of(node).get(key, "")
        count = counts.get(domain, 0) + 1
        return f"{counted(count, 'replica')} then share {domain}" if count > 1 else f"fewer {noun}s then count"

    def honoring(policy: str) -> Edit:
        return Edit(f"set {policy}: Honor", sharing, Cost.CORRECT, setting((*path, policy), "Honor"))

    if not constraint.honor_taints:
        yield [honoring("nodeTaintsPolicy")]
    if not constraint.honor_node_affinity:
        yield [honoring("nodeAffinityPolicy")]
    domains = len(counts)
    if 0 < domains < constraint.min_domains:
        yield [Edit(f"lower minDomains to {domains}", sharing, Cost.ADJUST, setting((*path, "minDomains"), domains))]
    skew = context.failures.filter(PodTopologySpreadFilter).skew_with_pod(key, context.failures.row(context.node))
    if skew > constraint.max_skew:
        yield [_with_skew(path, noun, constraint.max_skew, skew)]


def _with_skew(path: FieldPath, noun: str, old: int, skew: int) -> Edit:
    summary, gives_up = f"raise the {noun} spread's maxSkew to {skew}", f"{noun}s may then always differ by {skew}"
    cost, changes = min(Cost.ADJUST + skew - old, Cost.SOFTEN), setting((*path, "maxSkew"), skew)
    return Edit(summary, gives_up, cost, changes, further=lambda steps: _with_skew(path, noun, old, skew + steps))


def _made_soft(constraint: ListItem, summary: str, gives_up: str) -> Edit:
    """The API server allows minDomains only with DoNotSchedule, so that field has to go too."""
    if "minDomains" in constraint.raw:
        kept = {field: value for field, value in constraint.raw.items() if field != "minDomains"}
        changes = setting(constraint.path, kept | {"whenUnsatisfiable": "ScheduleAnyway"})
    else:
        changes = setting((*constraint.path, "whenUnsatisfiable"), "ScheduleAnyway")
    return Edit(summary, gives_up, Cost.SOFTEN, changes)
