# Any base with Python 3.11 or later and its venv module will do: --build-arg BASE=...
ARG BASE=python:3.13-slim

FROM $BASE AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python3 -m venv /opt/kubenear && /opt/kubenear/bin/pip install --no-cache-dir "/source[devices]"

FROM $BASE
COPY --from=build /opt/kubenear /opt/kubenear
ENV PATH=/opt/kubenear/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["kubenear"]
CMD ["run"]
