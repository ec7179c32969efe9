FROM python:3.13-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/kubenear && /opt/kubenear/bin/pip install --no-cache-dir "/source[devices]"

FROM python:3.13-slim
COPY --from=build /opt/kubenear /opt/kubenear
ENV PATH=/opt/kubenear/bin:$PATH PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
ENTRYPOINT ["kubenear"]
CMD ["run"]
