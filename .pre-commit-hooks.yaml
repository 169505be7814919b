- id: poolproof-lint
  name: poolproof policy lint
  description: Find errors, shapes that fail open, and unwise settings
  entry: poolproof policy lint
  language: system
  require_serial: true
  files: (\.cedar|\.kind\.cedarschema|(^|/)poolproof\.toml|(^|/)policies/(.*/)?limits\.toml)$

- id: poolproof-fmt
  name: poolproof policy fmt
  description: Lay rules out as Cedar's formatter does
  entry: poolproof policy fmt
  language: system
  require_serial: true
  files: \.cedar$

- id: poolproof-test
  name: poolproof policy test
  description: Run the rules' cases
  entry: poolproof policy test
  language: system
  require_serial: true
  files: (^|/)policies/.*\.(cedar|cedarschema|toml|ya?ml)$
