#include "execution/audit/audit.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json_file.h"
#include "execution/audit/equations.h"
#include "execution/estimate/kv_geometry.h"

namespace quire::execution {
namespace {

constexpr const char* kFigureKey = "kv_cache_bytes_per_token";
constexpr std::size_t kMaxNotesBytes = kMiB;
constexpr std::array kKvModes{KvMode::fp16, KvMode::fp32, KvMode::int8, KvMode::turbo4};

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
    const std::size_t colon = json.find_first_not_of(kWhitespace, name.end);
    if (depth != 1 || json[colon] != ':' || nlohmann::json::parse(name.in(json)).get<std::string>() != key) continue;
    span.begin = json.find_first_not_of(kWhitespace, colon + 1);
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

KvGeometry geometry_or_reject(const Config& config, KvMode mode) {
  const Derived<KvGeometry> geometry = read_kv_geometry(config);
  if (!geometry.value) reject("{} gives no KV figure: {}", config.origin(), geometry.basis);
  geometry.value->check(mode, config.origin());
  return *geometry.value;
}

KvMode mode_of(const Config& record) {
  const std::string name = record.text("kv_cache_mode").value_or("fp16");
  for (const KvMode mode : kKvModes) {
    if (name == name_of(mode)) return mode;
  }
  reject("{}: kv_cache_mode must be fp16, fp32, int8 or turbo4, not {}", record.origin(), name);
}

// What else a B/token may be: the figure of a mode that the notes name, or one layer's share where they speak of that.
std::vector<long double> side_figures(std::string_view notes, const KvGeometry& geometry, KvMode own) {
  const std::string lower = lower_case(notes);
  const auto mentions = [&](std::string_view words) { return lower.find(words) != std::string::npos; };
  const bool by_layer = mentions("per layer") || mentions("per-layer") || mentions("each layer");
  std::vector<long double> figures;
  for (const KvMode mode : kKvModes) {
    if (mode != own && !mentions(name_of(mode))) continue;
    if (mode != own) figures.push_back(geometry.bytes_per_token(mode));
    for (const LayerGroup& group : geometry.groups) {
      const KvGeometry layer{geometry.kind, {{1, group.kv_heads, group.head_size}}};
      if (by_layer) figures.push_back(layer.bytes_per_token(mode));
    }
  }
  return figures;
}

// Gives a formula the numbers of the derivation, or leaves it when there is no telling which of its own are wrong.
std::vector<Edit> mend_factors(std::string_view notes, const Equation& equation, const std::string& derivation) {
  const std::vector<Equation> model = find_equations(derivation + " = 0");
  if (model.empty() || model.front().operands.size() != equation.operands.size()) return {};
  std::vector<Operand> differing;
  std::vector<long double> wanted;
  for (std::size_t at = 0; at < equation.operands.size(); ++at) {
    if (equation.operands[at].number == model.front().operands[at].number) continue;
    differing.push_back(equation.operands[at]);
    wanted.push_back(model.front().operands[at].number);
  }
  std::vector<Edit> edits;
  for (const Operand& operand : differing) {
    const auto moved = std::ranges::find(wanted, operand.number);
    if (moved == wanted.end()) {
      edits.push_back({operand.span});
    } else {
      wanted.erase(moved);
    }
  }
  // With several numbers to place, one might land beside the wrong label.
  const bool labelled = equation.span.in(notes).find_first_not_of("0123456789, xX*×+()") != std::string_view::npos;
  if (labelled && edits.size() > 1) return {};
  for (std::size_t at = 0; at < edits.size(); ++at) edits[at].text = group_digits(wanted[at], 0, "");

  const std::string mended = apply_edits(notes.substr(0, equation.span.end), edits).substr(equation.span.begin);
  const std::vector<Equation> result = find_equations(mended + " = 0");
  return !result.empty() && result.front().value == model.front().value ? edits : std::vector<Edit>();
}

// Returns the edits, as spans of `notes`.
std::vector<Edit> audit_notes(const std::string& notes, const KvGeometry& geometry, KvMode mode, long double field,
                              Audit& audit) {
  const std::vector<Equation> equations = find_equations(notes);
  const auto per_token = [](const Equation& equation) {
    return std::ranges::any_of(equation.claims, &Claim::per_token);
  };
  const std::vector<long double> others = side_figures(notes, geometry, mode);
  const bool one_candidate = others.empty() && std::ranges::count_if(equations, per_token) == 1;
  const long double figure = audit.bytes_per_token;
  const std::string derivation = geometry.derivation(mode);
  std::vector<Edit> edits;
  for (const Equation& equation : equations) {
    const bool checked = equation.doubt.empty();
    const std::string_view expression =
        TextSpan{equation.span.begin, checked ? equation.span.end : equation.claims.front().span.end}.in(notes);
    const auto gives = [&](long double bytes) {
      return checked ? equation.value == bytes : equation.claims.front().states(bytes);
    };
    const bool wrong_figure = per_token(equation) && !gives(figure) && std::ranges::none_of(others, gives);
    std::vector<Edit> factors;
    if (wrong_figure) {
      audit.mismatches.push_back(fmt::format("notes: \"{}\" gives {} B/token, but the config gives {} = {} ({})",
                                             expression, group_digits(equation.value), derivation, group_digits(figure),
                                             ratio_of(equation.value, figure)));
      if (checked && one_candidate) factors = mend_factors(notes, equation, derivation);
      edits.insert(edits.end(), factors.begin(), factors.end());
    }
    if (!checked) {
      audit.unchecked.push_back(fmt::format("\"{}\": {}", expression, equation.doubt));
      continue;
    }
    ++audit.equations;
    for (const Claim& claim : equation.claims) {
      const bool holds = equation.bears_out(claim);
      if (!holds) {
        audit.mismatches.push_back(fmt::format("notes: {} is {}, not {} ({})", expression,
                                               claim.restated(equation.value), claim.span.in(notes),
                                               ratio_of(claim.number * claim.unit, equation.value)));
      }
      if (claim.per_token && gives(figure) && !claim.states(field)) {
        audit.mismatches.push_back(fmt::format("the notes say {} B/token, but {} is {} ({})",
                                               group_digits(claim.number * claim.unit), kFigureKey, group_digits(field),
                                               ratio_of(claim.number * claim.unit, field)));
      }
      if (wrong_figure ? !factors.empty() : !holds) {
        edits.push_back({claim.span, claim.restated(wrong_figure ? figure : equation.value)});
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
  const KvMode mode = mode_of(record);
  const KvGeometry geometry = geometry_or_reject(
      named.is_string() ? load_config(named.get<std::string>()) : Config(named, "the config in " + origin), mode);
  const std::string notes = record.text("notes").value_or("");
  if (notes.size() > kMaxNotesBytes) reject("{}: notes are longer than {}", origin, format_bytes(kMaxNotesBytes));

  Audit audit{.bytes_per_token = geometry.bytes_per_token(mode)};
  std::vector<Edit> edits = audit_notes(notes, geometry, mode, *field, audit);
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
  const KvGeometry geometry = geometry_or_reject(config, mode);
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
