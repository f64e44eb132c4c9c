FROM python:3.13-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
RUN python -m venv --without-pip /opt/mail-gateway \
    && python -m pip --python /opt/mail-gateway/bin/python install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
# The workers' sandbox needs libseccomp.
RUN apt-get update && apt-get install -y --no-install-recommends libseccomp2 && rm -r /var/lib/apt/lists
RUN useradd --uid 10001 --create-home gateway && install -d -o gateway -m 700 /var/log/mail-gateway /var/lib/mail-gateway
COPY --from=build /opt/mail-gateway /opt/mail-gateway
ENV PATH=/opt/mail-gateway/bin:$PATH MAIL_BIND=0.0.0.0:8033 MAIL_STATE_DIR=/var/lib/mail-gateway
VOLUME /var/lib/mail-gateway
USER 10001
EXPOSE 8033
# To listen on another port, set MAIL_BIND rather than --bind, so that this check follows.
HEALTHCHECK --interval=15s --timeout=5s --start-period=15s \
    CMD python -c "import http.client, sys; c = http.client.HTTPConnection('127.0.0.1', int(sys.argv[1])); c.request('GET', '/health'); sys.exit(c.getresponse().status != 200)" "${MAIL_BIND##*:}"
ENTRYPOINT ["mail-gateway"]
CMD ["serve"]
