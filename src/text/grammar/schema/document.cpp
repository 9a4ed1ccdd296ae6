#include "text/grammar/schema/document.h"

#include <algorithm>

#include "base/error.h"
#include "base/percent_decode.h"
#include "text/grammar/schema/embedded.h"

namespace quire::text::schema {
namespace {

constexpr Bytes kIndexEntryBytes = 96;

constexpr std::pair<std::string_view, Draft> kDraftNames[] = {
    {"draft-03", Draft::v3}, {"draft-04", Draft::v4},   {"draft-05", Draft::v4},   {"draft-06", Draft::v6},
    {"draft-07", Draft::v7}, {"2019-09", Draft::v2019}, {"2020-12", Draft::v2020},
};

// The keywords that not every draft has, each with the first that has it.
constexpr std::pair<std::string_view, Draft> kFirstDrafts[] = {
    {"const", Draft::v6},
    {"contains", Draft::v6},
    {"propertyNames", Draft::v6},
    {"if", Draft::v7},
    {"dependentRequired", Draft::v2019},
    {"dependentSchemas", Draft::v2019},
    {"minContains", Draft::v2019},
    {"prefixItems", Draft::v2020},
};

bool holds_named_schemas(const std::string& keyword) {
  static const std::set<std::string> keywords{"$defs",      "definitions",      "dependencies",
                                              "properties", "dependentSchemas", "patternProperties"};
  return keywords.contains(keyword);
}

bool holds_schemas(const std::string& keyword) {
  static const std::set<std::string> keywords{"additionalItems",
                                              "additionalProperties",
                                              "allOf",
                                              "anyOf",
                                              "contains",
                                              "else",
                                              "if",
                                              "items",
                                              "not",
                                              "oneOf",
                                              "prefixItems",
                                              "propertyNames",
                                              "then",
                                              "unevaluatedItems",
                                              "unevaluatedProperties"};
  return keywords.contains(keyword);
}

const std::string* text_of(const Json& schema, const char* keyword) {
  const Json* value = keyword_of(schema, keyword);
  return value != nullptr ? value->get_ptr<const std::string*>() : nullptr;
}

// The part before a '#', and the part after it.
std::pair<std::string, std::string> split_at_fragment(const std::string& uri) {
  const std::size_t mark = uri.find('#');
  return {uri.substr(0, mark), mark == std::string::npos ? "" : percent_decode(uri.substr(mark + 1))};
}

// RFC 3986, section 5.2, for URIs with no fragment.
std::string resolve_uri(const std::string& base, std::string_view reference) {
  if (reference.empty()) return base;
  const std::size_t delimiter = reference.find_first_of(":/?");
  if (delimiter != std::string_view::npos && reference[delimiter] == ':') return std::string(reference);
  if (reference.starts_with("//")) return base.substr(0, base.find(':') + 1).append(reference);
  const std::size_t authority = base.find("://");
  const std::size_t path_start = authority == std::string::npos ? 0 : base.find('/', authority + 3);
  const std::string origin = base.substr(0, path_start);
  std::string folder = "/";
  if (reference.starts_with('/')) {
    reference.remove_prefix(1);
  } else if (path_start != std::string::npos) {
    folder = base.substr(path_start, base.rfind('/') + 1 - path_start);
  }
  for (std::size_t slash = 0; (slash = reference.find('/')) != std::string_view::npos;
       reference.remove_prefix(slash + 1)) {
    const std::string_view segment = reference.substr(0, slash + 1);
    if (segment == "../") {
      if (folder.size() > 1) folder.erase(folder.rfind('/', folder.size() - 2) + 1);
    } else if (segment != "./") {
      folder += segment;
    }
  }
  return origin + folder.append(reference);
}

const Json* at_pointer(const Json& root, const std::string& pointer) {
  try {
    return &root.at(Json::json_pointer(pointer));
  } catch (const Json::exception&) {
    return nullptr;
  }
}

}  // namespace

Document::Document(const Json& root, Allowance& allowance) : allowance_(allowance), loan_(allowance) {
  index_root(root);
}

Document::Scope Document::scope_of(const Json& schema) const {
  const auto found = scopes_.find(&schema);
  return found != scopes_.end() ? found->second : Scope{};
}

void Document::index_root(const Json& root) {
  const Scope scope{&root, &*bases_.emplace().first};
  add_name(scope, "", root);
  index(root, scope, /*is_schema=*/true);
}

// A pointer may lead under an unknown keyword, so those are indexed too, but an id there names nothing.
void Document::index(const Json& value, Scope scope, bool is_schema) {
  if (value.is_array()) {
    for (const Json& item : value) index(item, scope, is_schema);
  }
  if (!value.is_object() || value.empty()) return;
  if (is_schema) identify(value, scope);
  if (scope.draft != Draft::undeclared || value.contains("$ref") || value.contains("$dynamicRef") ||
      value.contains("$recursiveRef")) {
    loan_.add(kIndexEntryBytes);
    scopes_[&value] = scope;
  }
  for (auto part = value.begin(); part != value.end(); ++part) {
    if (part.key() == kEmbeddedKeyword) {
      embedded_roots_.push_back(&*part);
      index_root(*part);
    } else if (is_schema && part->is_object() && holds_named_schemas(part.key())) {
      for (const Json& schema : *part) index(schema, scope, /*is_schema=*/true);
    } else {
      index(*part, scope, is_schema && holds_schemas(part.key()));
    }
  }
}

void Document::identify(const Json& schema, Scope& scope) {
  if (const std::string* dialect = text_of(schema, "$schema")) {
    for (const auto& [name, draft] : kDraftNames) {
      if (dialect->find(name) != std::string::npos) scope.draft = draft;
    }
  }
  // The other draft's spelling gives the schema a name, but does not change what references are relative to.
  for (const bool is_own : {false, true}) {
    const std::string* id = text_of(schema, is_own == (scope.draft <= Draft::v4) ? "id" : "$id");
    if (id == nullptr) continue;
    const auto [location, fragment] = split_at_fragment(*id);
    const std::string uri = resolve_uri(*scope.base, location);
    add_name(scope, fragment.empty() ? uri : fmt::format("{}#{}", uri, fragment), schema);
    const bool is_hidden = scope.draft <= Draft::v7 && schema.contains("$ref");
    if (is_own && !is_hidden && fragment.empty()) scope.base = &*bases_.insert(uri).first;
  }
  for (const char* keyword : {"$anchor", "$dynamicAnchor"}) {
    if (const std::string* anchor = text_of(schema, keyword))
      add_name(scope, fmt::format("{}#{}", *scope.base, *anchor), schema);
  }
  if (const std::string* anchor = text_of(schema, "$dynamicAnchor")) {
    dynamic_anchors_[{scope.root, *anchor}].push_back(&schema);
  }
  if (schema.contains("$recursiveAnchor")) dynamic_anchors_[{scope.root, ""}].push_back(&schema);
}

void Document::add_name(const Scope& scope, std::string uri, const Json& schema) {
  allowance_.spend(uri.size() / 8);
  loan_.add(2 * (kIndexEntryBytes + uri.size()));  // it may also be a base or a dynamic anchor
  named_.try_emplace({scope.root, std::move(uri)}, &schema);
}

const Json* Document::enforced(const Json& schema, const char* name, std::optional<Json::value_t> expected) const {
  const Json* value = keyword_of(schema, name, expected);
  if (value == nullptr) return nullptr;
  const Draft draft = draft_of(schema);
  if (draft <= Draft::v7 && schema.contains("$ref")) return nullptr;
  if (std::string_view(name) == "dependencies") return draft <= Draft::v7 ? value : nullptr;
  const auto is_too_new = [&](const auto& first) { return first.first == name && draft < first.second; };
  return std::ranges::any_of(kFirstDrafts, is_too_new) ? nullptr : value;
}

const Json& Document::resolve(const Json& schema, const Json& reference) {
  if (const auto known = resolved_.find(&reference); known != resolved_.end()) return *known->second;
  const auto& text = reference.get_ref<const std::string&>();
  const Scope scope = scope_of(schema);
  if (scope.root == nullptr) reject("the '$ref' {} is in no schema", text);
  allowance_.spend(text.size() + scope.base->size() / 8);
  const auto [location, fragment] = split_at_fragment(text);
  const auto named = [&](const std::string& uri) {
    const auto found = named_.find({scope.root, uri});
    return found != named_.end() ? found->second : nullptr;
  };
  const std::string uri = resolve_uri(*scope.base, location);
  const Json* resource = named(uri);
  const Json* target = resource != nullptr ? at_pointer(*resource, fragment) : nullptr;
  if (target == nullptr) target = named(uri + "#" + fragment);
  // Many schemas give their parts ids as mere labels, and go on pointing from the root.
  if (target == nullptr && location.empty()) target = at_pointer(*scope.root, fragment);
  if (target == nullptr) reject("the '$ref' {} leads {}", text, resource != nullptr ? "nowhere" : "outside the schema");
  loan_.add(kIndexEntryBytes);
  resolved_[&reference] = target;
  return *target;
}

std::vector<Conjunction> Document::references_of(const Json& schema) {
  std::vector<Conjunction> references;
  if (const Json* document = keyword_of(schema, kEmbeddedKeyword)) references.push_back({document});
  if (const Json* reference = keyword_of(schema, "$ref", Json::value_t::string)) {
    references.push_back({&resolve(schema, *reference)});
  }
  for (const auto& [keyword, draft] : {std::pair("$recursiveRef", Draft::v2019), {"$dynamicRef", Draft::v2020}}) {
    const Json* reference = keyword_of(schema, keyword, Json::value_t::string);
    if (reference == nullptr || (draft_of(schema) != draft && draft_of(schema) != Draft::undeclared)) continue;
    const Json* target = &resolve(schema, *reference);
    const auto alike = dynamic_anchors_.find({scope_of(schema).root, split_at_fragment(*reference).second});
    const bool is_dynamic = alike != dynamic_anchors_.end() && includes(alike->second, target);
    references.push_back(is_dynamic ? alike->second : Conjunction{target});
    allowance_.spend(references.back().size());
  }
  return references;
}

const Json& Document::unaliased(const Json& schema) {
  const Json* current = &schema;
  for (std::size_t hops = 0;; ++hops) {
    allowance_.spend(1 + current->size() / 8);
    const Json* reference = keyword_of(*current, "$ref", Json::value_t::string);
    if (reference == nullptr || constrains(*current, "$ref")) return *current;
    if (hops > resolved_.size()) reject("a '$ref' leads only to itself");
    current = &resolve(*current, *reference);
  }
}

const Json& Document::implied(const Json& schema) {
  constexpr Bytes kTreeBytesPerTextByte = 24;
  std::string text = schema.dump();
  allowance_.spend(4 + text.size() / 4);
  if (!implied_.contains(text)) loan_.add(kIndexEntryBytes + kTreeBytesPerTextByte * text.size());
  return implied_.try_emplace(std::move(text), schema).first->second;
}

}  // namespace quire::text::schema
