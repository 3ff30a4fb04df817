#!/usr/bin/env bash
# Installs the bd, Dolt, gh and agent CLIs that the tests run against, pinned, into a cache folder outside the checkout.
# Needs micromamba (or mamba or conda) and a C compiler. Go comes from conda-forge if it is not on PATH.
set -euo pipefail

BD_VERSION=0.62.0
GH_VERSION=2.102.0
DOLT_VERSION=1.84.0
DOLT_MODULE=github.com/dolthub/dolt/go/cmd/dolt@v0.40.5-0.20260326074512-005921bdd8ca
AGENTS="@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 opencode-ai@1.19.5 @google/gemini-cli@0.72.0 @github/copilot@1.0.102"
OPENCODE_2=@opencode/cli@2.2.5

tools=${CONVOY_TEST_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/convoy-test-tools}
mkdir -p "$tools/bin"

from_conda_forge() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "Installing $2 needs micromamba, mamba or conda on PATH." >&2
    exit 1
  }
  rm -rf "${tools:?}/$1"
  "$conda" create --yes --quiet --prefix "$tools/$1" --override-channels --channel conda-forge "$2"
}

if [ ! -x "$tools/bd-$BD_VERSION/bin/bd" ]; then
  echo "Installing bd $BD_VERSION"
  from_conda_forge "bd-$BD_VERSION" "beads=$BD_VERSION"
fi

if [ ! -x "$tools/gh-$GH_VERSION/bin/gh" ]; then
  echo "Installing gh $GH_VERSION"
  from_conda_forge "gh-$GH_VERSION" "gh=$GH_VERSION"
fi

if [ ! -x "$tools/dolt-$DOLT_VERSION/dolt" ]; then
  echo "Building Dolt $DOLT_VERSION, which takes a few minutes"
  if ! command -v go >/dev/null; then
    from_conda_forge go go-nocgo
    PATH=$tools/go/bin:$PATH
  fi
  CC=${CC:-cc} CGO_ENABLED=1 GOBIN=$tools/dolt-$DOLT_VERSION go install -tags gms_pure_go "$DOLT_MODULE"
fi

# They stay off every PATH. Only the tests' rig starts them, with a new HOME and a made-up key.
agents=$tools/agents
if [ "$(cat "$agents/installed" 2>/dev/null)" != "$AGENTS" ]; then
  echo "Installing the agent CLIs"
  rm -rf "$agents"
  mkdir -p "$agents/home"
  # shellcheck disable=SC2086
  npm install --prefix "$agents" --ignore-scripts --no-audit --no-fund --loglevel=error $AGENTS
  for script in @anthropic-ai/claude-code/install.cjs opencode-ai/postinstall.mjs; do
    env -i HOME="$agents/home" PATH="$PATH" node "$agents/node_modules/$script"
  done
  echo "$AGENTS" >"$agents/installed"
fi

# opencode 2 has the same program name as opencode 1, so it gets a folder of its own.
if [ "$(cat "$agents/second/installed" 2>/dev/null)" != "$OPENCODE_2" ]; then
  mkdir -p "$agents/second"
  npm install --prefix "$agents/second" --ignore-scripts --no-audit --no-fund --loglevel=error "$OPENCODE_2"
  env -i HOME="$agents/home" PATH="$PATH" node "$agents/second/node_modules/@opencode/cli/postinstall.mjs"
  ln -sf ../../second/node_modules/.bin/opencode2 "$agents/node_modules/.bin/opencode2"
  echo "$OPENCODE_2" >"$agents/second/installed"
fi

ln -sf "../bd-$BD_VERSION/bin/bd" "../gh-$GH_VERSION/bin/gh" "../dolt-$DOLT_VERSION/dolt" "$tools/bin/"
echo "bd $BD_VERSION, Dolt $DOLT_VERSION, gh $GH_VERSION and the agent CLIs are in $tools"
