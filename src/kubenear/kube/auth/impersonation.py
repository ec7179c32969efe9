"""The headers with which one user acts as another."""

from urllib.parse import quote

from kubenear.kube.kubeconfig_entries import Selection
from kubenear.model.access import ClusterAccess
from kubenear.model.diagnostic import ClusterError, quoted


def impersonation_headers(selection: Selection, access: ClusterAccess) -> list[tuple[str, str]]:
    """As in kubectl, `--as` replaces the user's `as` alone, and `--as-group` its `as-groups` alone."""
    user = selection.user
    name = access.as_user or user.as_user
    headers = [("Impersonate-Group", group) for group in access.as_groups or user.as_groups]
    if user.as_uid:
        headers.append(("Impersonate-Uid", user.as_uid))
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if name:
        headers.append(("Impersonate-User", name))
    elif access.as_groups:
        raise ClusterError("--as-group needs a user to impersonate; add --as")
    elif headers:
        raise selection.user_origin.error('has as-groups, as-uid or as-user-extra, but no "as" to name the user')
    for _, value in headers:
        if not value.isprintable() or not value.strip():
            raise ClusterError(f"cannot impersonate {quoted(value)}, which is blank or has a control character")
    return headers
