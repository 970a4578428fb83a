# The hooks run the versions that `make lint` installs, so they agree with CI.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types: [python]
      - id: import-linter
        name: import-linter
        entry: env PYTHONPATH=src .venv/bin/lint-imports
        language: system
        types: [python]
        pass_filenames: false
