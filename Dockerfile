FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
# Without --ignore-scripts, npm would start the build before the sources are here.
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN node scripts/build.mjs && npm prune --omit=dev --ignore-scripts

FROM node:26-slim
# Steps run their commands in this image. Add what yours need in an image built from it.
RUN apt-get update \
  && apt-get install -y --no-install-recommends ca-certificates curl git procps \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /app /app
# Each container has a home of its own. The settings in it are links into a folder that all of them can mount.
RUN ln -s /app/dist/cli/main.js /usr/local/bin/holdfast \
  && install -d -o node -g node /var/lib/holdfast /var/lib/holdfast/work \
  && ln -s /etc/holdfast/config.yaml /etc/holdfast/secrets.env /var/lib/holdfast/
ENV HOLDFAST_HOME=/var/lib/holdfast HOLDFAST_HOST=0.0.0.0
USER node
WORKDIR /var/lib/holdfast/work
EXPOSE 7400
HEALTHCHECK --interval=10s --start-period=60s CMD ["curl", "-fsS", "http://127.0.0.1:7400/readyz"]
ENTRYPOINT ["holdfast"]
CMD ["serve"]
