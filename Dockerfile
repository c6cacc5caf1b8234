FROM python:3.11-slim-trixie AS build

# Node.js builds the web app into the wheel, and stays in this stage.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends nodejs npm
WORKDIR /source
COPY . .
ARG EXTRAS=anthropic,cluster,feishu,google,ocr,ollama,otel,sandbox,search,slack,telegram
RUN --mount=type=cache,target=/root/.cache \
    python -m venv /opt/sika \
    && /opt/sika/bin/pip install --constraint constraints.txt ".[$EXTRAS]" \
    && test -f /opt/sika/lib/python3*/site-packages/sika/static/index.html


FROM python:3.11-slim-trixie

# It calculates formulas and draws pages. Build with an empty OFFICE for a smaller image.
ARG OFFICE="libreoffice-calc libreoffice-impress libreoffice-writer fonts-crosextra-carlito fonts-liberation"
RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap $OFFICE \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home sika \
    && install --directory --owner sika --group sika --mode 700 /data
COPY --from=build /opt/sika /opt/sika

ENV PATH=/opt/sika/bin:$PATH \
    SIKA_HOME=/data \
    GATEWAY_HOST=0.0.0.0 \
    GATEWAY_PORT=2026
USER 1000:1000
# So that config.yaml, extensions_config.json and skills/ are in the volume too.
WORKDIR /data
VOLUME /data
EXPOSE 2026

HEALTHCHECK --interval=10s --start-period=60s CMD ["python", "-c", \
    "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['GATEWAY_PORT']), 5); c.request('GET', '/ready'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["sika", "serve"]
