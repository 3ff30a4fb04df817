# The run's agent (`worker.sh agent`) and every command step (`worker.sh command`). history.ts reads its lines.
set -e
# The limit that its supervisor may be under is not meant for the record.
ulimit -S -f "$(ulimit -H -f)"

# An agent's `convoy exec` names the result. Under a run, nobody does.
if [ -n "$SOAK_RESULT" ]; then result=$SOAK_RESULT by_run=false; else result=$(mktemp -u run-XXXXXXXXXXXX) by_run=true; fi
inputs=$(tr -d '\n' <"$CONVOY_INPUTS")
note() {
  printf '{"event":"%s","step":"%s","result":"%s","byRun":%s,"inputs":%s}\n' \
    "$1" "$CONVOY_STEP" "$result" "$by_run" "${2:-null}" >>"$SOAK_HISTORY"
}

note start "$inputs"
sleep 0.1
if [ "$1" = agent ]; then
  convoy done "$CONVOY_STEP" --result "$result"
  note submitted
else
  echo "$result"
  note printed
fi
