#include "execution/audit.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json_file.h"
#include "execution/equations.h"
#include "execution/kv_geometry.h"

namespace quire::execution {
namespace {

constexpr const char* kFigureKey = "kv_cache_bytes_per_token";
constexpr std::size_t kMaxNotesBytes = kMiB;

struct Edit {
  TextSpan span;
  std::string text;
};

// One past the closing quote.
std::size_t end_of_string(std::string_view json, std::size_t quote) {
  std::size_t at = quote + 1;
  while (json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return at + 1;
}

// Where a top-level member's string or number stands in valid JSON. Like the parser, takes the last of two.
TextSpan locate_member(std::string_view json, std::string_view key) {
  TextSpan span;
  int depth = 0;
  for (std::size_t at = 0; at < json.size(); ++at) {
    depth += (json[at] == '{' || json[at] == '[') - (json[at] == '}' || json[at] == ']');
    if (json[at] != '"') continue;
    const TextSpan name{at, end_of_string(json, at)};
    at = name.end - 1;
    const std::size_t colon = json.find_first_not_of(" \t\r\n", name.end);
    if (depth != 1 || json[colon] != ':' || nlohmann::json::parse(name.in(json)).get<std::string>() != key) continue;
    span.begin = json.find_first_not_of(" \t\r\n", colon + 1);
    span.end = json[span.begin] == '"' ? end_of_string(json, span.begin) : json.find_first_of(",} \t\r\n", span.begin);
  }
  return span;
}

// For each byte of a JSON string's value, and for its end, the offset in `json` that it came from.
std::vector<std::size_t> source_offsets(std::string_view json, TextSpan string) {
  std::vector<std::size_t> offsets;
  for (std::size_t at = string.begin + 1; at + 1 < string.end;) {
    std::size_t taken = json[at] == '\\' ? 2 : 1;
    std::size_t given = 1;
    if (json.substr(at).starts_with("\\u")) {
      const unsigned long unit = std::stoul(std::string(json.substr(at + 2, 4)), nullptr, 16);
      const bool pair = unit >= 0xd800 && unit < 0xdc00;
      taken = pair ? 12 : 6;
      given = pair ? 4 : unit < 0x80 ? 1 : unit < 0x800 ? 2 : 3;
    }
    offsets.insert(offsets.end(), given, at);
    at += taken;
  }
  offsets.push_back(string.end - 1);
  return offsets;
}

std::string apply_edits(std::string_view text, std::vector<Edit> edits) {
  std::ranges::stable_sort(edits, {}, [](const Edit& edit) { return edit.span.begin; });
  std::string result;
  std::size_t done = 0;
  for (const Edit& edit : edits) {
    if (edit.span.begin < done) continue;
    result.append(text.substr(done, edit.span.begin - done)).append(edit.text);
    done = edit.span.end;
  }
  return result.append(text.substr(done));
}

std::string ratio_of(long double found, long double expected) {
  return expected == 0 ? "not zero" : fmt::format("ratio {:.2f}x", found / expected);
}

KvGeometry geometry_or_reject(const Config& config) {
  const Derived<KvGeometry> geometry = read_kv_geometry(config);
  if (!geometry.value) reject("{} gives no KV figure: {}", config.origin(), geometry.basis);
  return *geometry.value;
}

KvMode mode_of(const Config& record) {
  const std::string name = record.text("kv_cache_mode").value_or("fp16");
  for (const KvMode mode : {KvMode::fp16, KvMode::fp32, KvMode::int8, KvMode::turbo4}) {
    if (name == name_of(mode)) return mode;
  }
  reject("{}: kv_cache_mode must be fp16, fp32, int8 or turbo4, not {}", record.origin(), name);
}

// Notes may also work out another mode's figure. The record's own is the one that agrees, or else the first.
const Equation* figure_equation(const std::vector<Equation>& equations, Bytes figure) {
  const Equation* chosen = nullptr;
  for (const Equation& equation : equations) {
    if (std::ranges::none_of(equation.claims, &Claim::per_token)) continue;
    if (chosen == nullptr || equation.value == figure) chosen = &equation;
  }
  return chosen;
}

std::string in_style_of(std::string derivation, std::string_view expression) {
  const std::string_view times = expression.find('*') != std::string_view::npos   ? "*"
                                 : expression.find("×") != std::string_view::npos ? "×"
                                                                                  : "x";
  for (std::size_t at = derivation.size(); at-- > 0;) {
    if (derivation[at] == 'x') derivation.replace(at, 1, times);
  }
  return derivation;
}

// Returns the edits, as spans of `notes`.
std::vector<Edit> audit_notes(std::string_view notes, const std::string& derivation, long double field, Audit& audit) {
  const std::vector<Equation> equations = find_equations(notes);
  const Equation* own = figure_equation(equations, audit.bytes_per_token);
  audit.equations = static_cast<int>(equations.size());
  std::vector<Edit> edits;
  for (const Equation& equation : equations) {
    const std::string_view expression = equation.span.in(notes);
    const bool wrong_factors = &equation == own && equation.value != audit.bytes_per_token;
    if (wrong_factors) {
      audit.mismatches.push_back(fmt::format(
          "notes: {} is {} B/token, but the config gives {} = {} ({})", expression, group_digits(equation.value),
          derivation, group_digits(audit.bytes_per_token), ratio_of(equation.value, audit.bytes_per_token)));
      edits.push_back({equation.span, in_style_of(derivation, expression)});
    }
    for (const Claim& claim : equation.claims) {
      const bool holds = equation.bears_out(claim);
      if (!holds) {
        audit.mismatches.push_back(fmt::format("notes: {} is {}, not {} ({})", expression,
                                               claim.restated(equation.value), claim.span.in(notes),
                                               ratio_of(claim.number * claim.unit, equation.value)));
      }
      if (&equation == own && claim.per_token && !claim.states(field)) {
        audit.mismatches.push_back(fmt::format("the notes say {} B/token, but {} is {} ({})",
                                               group_digits(claim.number * claim.unit), kFigureKey, group_digits(field),
                                               ratio_of(claim.number * claim.unit, field)));
      }
      if (!holds || wrong_factors) {
        edits.push_back({claim.span, claim.restated(wrong_factors ? audit.bytes_per_token : equation.value)});
      }
    }
  }
  return edits;
}

}  // namespace

Audit audit_record(std::string_view text, const std::string& origin, const ConfigLoader& load_config) {
  const Config record(parse_json_object(text, origin), origin);
  const std::optional<double> field = record.number(kFigureKey);
  if (!field) reject("{} is not a record: it has no {}", origin, kFigureKey);
  if (!record.has("config")) reject("{} has no config: give a path, a hub id or the object itself", origin);
  const nlohmann::json& named = record.json().at("config");
  const KvGeometry geometry = geometry_or_reject(named.is_string() ? load_config(named.get<std::string>())
                                                                   : Config(named, "the config in " + origin));
  const std::string notes = record.text("notes").value_or("");
  if (notes.size() > kMaxNotesBytes) reject("{}: notes are longer than {}", origin, format_bytes(kMaxNotesBytes));

  const KvMode mode = mode_of(record);
  Audit audit{.bytes_per_token = geometry.bytes_per_token(mode)};
  std::vector<Edit> edits = audit_notes(notes, geometry.derivation(mode), *field, audit);
  if (!edits.empty()) {
    const std::vector<std::size_t> offsets = source_offsets(text, locate_member(text, "notes"));
    for (Edit& edit : edits) edit.span = {offsets[edit.span.begin], offsets[edit.span.end]};
  }
  if (*field != static_cast<double>(audit.bytes_per_token)) {
    audit.mismatches.push_back(fmt::format("{} is {}, but the config gives {} ({})", kFigureKey, group_digits(*field),
                                           group_digits(audit.bytes_per_token),
                                           ratio_of(*field, audit.bytes_per_token)));
    edits.push_back({locate_member(text, kFigureKey), std::to_string(audit.bytes_per_token)});
  }
  audit.fixed_text = apply_edits(text, std::move(edits));
  return audit;
}

std::string write_record(const std::string& id, const Config& config, KvMode mode) {
  const KvGeometry geometry = geometry_or_reject(config);
  const Bytes figure = geometry.bytes_per_token(mode);
  std::string notes = fmt::format("{} K/V, {}: {} = {} B/token.", name_of(mode), read_kv_geometry(config).basis,
                                  geometry.derivation(mode), group_digits(figure));
  if (const std::uint64_t positions = geometry.cross_positions.value_or(0); positions > 0) {
    notes += fmt::format(" Cross-attention, per request: {} x {} = {} B.", geometry.derivation(mode), positions,
                         group_digits(geometry.sequence_bytes(mode, positions)));
  }
  nlohmann::ordered_json record{{"id", id}, {kFigureKey, figure}, {"notes", notes}};
  if (mode != KvMode::fp16) record["kv_cache_mode"] = name_of(mode);
  record["config"] = config.json();
  return record.dump(2, ' ', /*ensure_ascii=*/false, nlohmann::json::error_handler_t::replace) + "\n";
}

}  // namespace quire::execution
