# Compares a pull request with its base, comments on it, and fails if one function got slower.
# Copy it to .github/workflows/, set the repository variable DYNOSCOPE_GIT, and change `env`.
name: dynoscope
on: pull_request
permissions:
  contents: read
  pull-requests: write

env:
  BUILD: gcc -O2 -g gate.c -o gate
  WORKLOAD: ./gate 200
  SCOPE: --function ^parse$ --per parse
  GATE: inclusive_cost=1

jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2

      - name: Install
        env:
          SOURCE: ${{ vars.DYNOSCOPE_GIT }}
        run: |
          cargo install --locked --git "$SOURCE" dynoscope

      # HEAD is the pull request merged into its base, so its first parent is that base.
      - name: Record
        run: |
          read -ra workload <<<"$WORKLOAD"
          new=$(git rev-parse HEAD)
          old=$(git rev-parse HEAD^)
          for side in old new; do
            git checkout --quiet "${!side}"
            bash -c "$BUILD"
            dynoscope record --exact --clean-env -o "$RUNNER_TEMP/$side" -- "${workload[@]}"
          done

      - name: Compare
        run: |
          read -ra scope <<<"$SCOPE"
          dynoscope diff "$RUNNER_TEMP/old" "$RUNNER_TEMP/new" "${scope[@]}" --fail-above "$GATE" --markdown \
            >"$RUNNER_TEMP/comment.md"

      # A pull request from a fork gets no token that can write, so only its job summary has the text.
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
          IS_FORK: ${{ github.event.pull_request.head.repo.fork }}
        run: |
          comment=$RUNNER_TEMP/comment.md
          [ -s "$comment" ] || exit 0
          cat "$comment" >>"$GITHUB_STEP_SUMMARY"
          [ "$IS_FORK" != true ] || exit 0

          # Every workflow comments as the same user, so a mark tells which comment is this one's.
          mark="<!-- dynoscope: $GITHUB_WORKFLOW, $GITHUB_JOB -->"
          printf '\n%s\n' "$mark" >>"$comment"
          issues=repos/$GITHUB_REPOSITORY/issues
          own=$(gh api --paginate "$issues/$NUMBER/comments" | jq --slurp --arg mark "$mark" '
            add | map(select(.user.login == "github-actions[bot]" and (.body | contains($mark))))
            | last | .id // empty')
          if [ "$own" ]; then
            gh api --silent --method PATCH "$issues/comments/$own" --field "body=@$comment"
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field "body=@$comment"
          fi
