-- For wrk: prints the result on one line.

---@param summary table
---@param latency table
function done(summary, latency)
  local errors = summary.errors
  print(("result %d requests/s, p50 %.2f ms, p99 %.2f ms, %d errors"):format(
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    errors.status + errors.read + errors.write + errors.timeout))
end
