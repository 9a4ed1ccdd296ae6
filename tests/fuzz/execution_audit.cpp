#include <cstdlib>
#include <nlohmann/json.hpp>

#include "base/json_file.h"
#include "execution/audit/audit.h"
#include "execution/audit/equations.h"
#include "fuzz/target.h"

namespace quire::fuzz {

std::vector<std::string> seeds() {
  const auto record = [](std::string_view notes, std::string_view config) {
    return fmt::format(R"({{"kv_cache_bytes_per_token": 40960, "notes": "{}", "config": {}}})", notes, config);
  };
  return {record("6 * 8 * 64 * 2 * 2 = 40,960 B/token; 6 x 8 x 64 x 1500 x 2 x 2 = 18,432,000 B = 17.6 MiB",
                 R"({"decoder_layers": 6, "d_model": 512, "decoder_attention_heads": 8, "max_source_positions": 9})"),
          record(R"(\ud83d\ude00 2 layers \u00d7 (3 + 1) × 2 (K and V) / 4 = 1 024 bytes per token\n3 MiB - 1 = 2.5)",
                 R"({"n_layer": 2, "n_embd": 64, "n_head": 4, "sliding_window": 8, "layer_types": ["a", "b"]})")};
}

// The input is tried as notes and as a record. A fix must leave a record, and must not touch a correct one.
void run(std::string_view input) {
  for (const execution::Equation& equation : execution::find_equations(input)) {
    for (const execution::Claim& claim : equation.claims) {
      if (claim.span.begin < equation.span.end || claim.span.end > input.size()) std::abort();
    }
  }
  const auto no_files = [](const std::string&) -> execution::Config { reject("no files here"); };
  const execution::Audit audit = execution::audit_record(input, "input", no_files);
  if (audit.mismatches.empty() && audit.fixed_text != input) std::abort();
  try {
    if (parse_json_object(audit.fixed_text, "fixed").at("kv_cache_bytes_per_token") != audit.bytes_per_token)
      std::abort();
  } catch (const Error&) {
    std::abort();
  }
}

}  // namespace quire::fuzz
