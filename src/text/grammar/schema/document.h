#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>

#include "text/grammar/schema/allowance.h"
#include "text/grammar/schema/keywords.h"

namespace quire::text::schema {

// An undeclared draft is read as the latest, with the older spellings too.
enum class Draft : std::uint8_t { v3, v4, v6, v7, v2019, v2020, undeclared };

// A schema as a whole: where its references lead, and which draft each part is written in.
class Document {
 public:
  Document(const Json& root, Allowance& allowance);

  Draft draft_of(const Json& schema) const { return scope_of(schema).draft; }

  const Conjunction& embedded_roots() const { return embedded_roots_; }

  // A keyword's value if every validator enforces it, else null. We honour more keywords than these in what we write,
  // but only these show that a value fails a schema.
  const Json* enforced(const Json& schema, const char* name,
                       std::optional<Json::value_t> expected = std::nullopt) const;

  // For each of its references, the schemas that it may lead to: one, unless it is dynamic.
  std::vector<Conjunction> references_of(const Json& schema);

  // Follows references that have only annotations beside them, so that all uses of a definition share its rule.
  const Json& unaliased(const Json& schema);

  // A schema that the document only implies. Equal ones get one address.
  const Json& implied(const Json& schema);

 private:
  struct Scope {
    const Json* root = nullptr;         // of the document or the embedded document
    const std::string* base = nullptr;  // the URI that references are relative to
    Draft draft = Draft::undeclared;
  };
  using Name = std::pair<const Json*, std::string>;  // a root, and a URI within it

  Scope scope_of(const Json& schema) const;
  void index_root(const Json& root);
  void index(const Json& value, Scope scope, bool is_schema);
  void identify(const Json& schema, Scope& scope);
  void add_name(const Scope& scope, std::string uri, const Json& schema);
  const Json& resolve(const Json& schema, const Json& reference);

  Allowance& allowance_;
  Allowance::Loan loan_;
  std::unordered_map<const Json*, Scope> scopes_;  // of the objects that have a reference or a declared draft
  Conjunction embedded_roots_;
  std::set<std::string> bases_;
  std::map<Name, const Json*> named_;
  std::map<Name, Conjunction> dynamic_anchors_;  // by their fragment; a recursive anchor's is empty
  std::unordered_map<const Json*, const Json*> resolved_;
  std::map<std::string, Json> implied_;
};

}  // namespace quire::text::schema
