#include "text/grammar/schema/answers.h"

#include <algorithm>
#include <utility>

#include "text/grammar/schema/array_cases.h"
#include "text/grammar/schema/exclusion.h"
#include "text/grammar/schema/object_cases.h"
#include "text/grammar/schema/scalar_cases.h"

namespace quire::text::schema {
namespace {

// Weighing all the ways to fail each other option takes too long in a union of more than this many.
constexpr std::size_t kMostOptionsToWeigh = 48;

// Demands the first property that tells an object of `own` from one of `other`: present with a value that the other
// forbids, or absent where the other requires it.
bool tell_apart_by_property(Outlines& outlines, const Outline& own, const Outline& other,
                            const std::vector<std::string_view>& tags, const Conjunction& outer, Demands& answer) {
  for (const std::string_view tag : tags) {
    if (!outlines.differ_in(own, other, tag)) continue;
    if (!includes(answer.present, tag)) answer.present.push_back(tag);
    return true;
  }
  for (const std::string_view name : other.required) {
    const auto mentions = [&](const Outline& outline) {
      return outline.required.contains(name) || !outlines.property_schemas(outline, name).empty();
    };
    if (mentions(own) || std::ranges::any_of(outer, [&](const Json* schema) { return mentions(outlines.of(*schema)); }))
      continue;
    answer.absent.push_back(name);
    return true;
  }
  return false;
}

std::vector<Demands> option_answers(Context& context, const Case& value, const Json& options, bool exclusive) {
  std::vector<Demands> answers;
  for (const Json& option : options) answers.push_back({.schemas = {&option}});
  if (!exclusive) return answers;
  std::vector<std::string_view> tags = discriminator_tags(value);
  for (const Json* schema : value.schemas) {
    const Outline& outline = context.outlines.of(*schema);
    context.allowance.spend(outline.required.size());
    tags.insert(tags.end(), outline.required.begin(), outline.required.end());
  }
  for (Demands& answer : answers) {
    const Json& option = *answer.schemas[0];
    const Outline& own = context.outlines.of(option);
    const bool is_object = (own.types & value.types) == kObjects || (own.types == kAllTypes && !own.properties.empty());
    const bool takes_shortcut = is_object && options.size() > kMostOptionsToWeigh;
    if (takes_shortcut) answer.types = kObjects;
    for (const Json& other : options) {
      if (&other == &option || context.outlines.are_disjoint(option, other)) continue;
      context.note_obstacle("'oneOf', whose options overlap");
      context.allowance.spend(2 + tags.size() + value.schemas.size() / 4);
      if (takes_shortcut &&
          tell_apart_by_property(context.outlines, own, context.outlines.of(other), tags, value.schemas, answer))
        continue;
      answer.excluded.push_back(&other);
    }
  }
  return answers;
}

std::vector<Demands> condition_answers(Context& context, const Json& schema) {
  const Json* condition = keyword_of(schema, "if");
  Demands met{.schemas = keyword_values({&schema}, "then")};
  Demands unmet{.schemas = keyword_values({&schema}, "else"), .excluded = {condition}};
  // Where both branches hold, the condition does not matter.
  Demands both{.schemas = met.schemas, .is_last_resort = true};
  std::ranges::copy(unmet.schemas, std::back_inserter(both.schemas));
  if (both.schemas.empty()) return {Demands{}};
  context.note_obstacle("'if'");
  met.schemas.insert(met.schemas.begin(), condition);
  return {std::move(met), std::move(unmet), std::move(both)};
}

std::vector<Demands> dependency_answers(Context& context, const Case& object, const Question& question) {
  context.note_obstacle("'dependencies' or 'dependentSchemas'");
  const Demands without{.absent = {question.property}};
  Demands with{.schemas = {question.subject}, .present = {question.property}};
  with.is_last_resort = declared_properties(context, object).find(question.property) == nullptr;
  return {std::move(with), without};
}

// The schema that only this array or object meets, in terms of its parts.
Json shape_of(const Json& value) {
  Json parts(value.type());
  Json names = Json::array();
  for (auto part = value.begin(); part != value.end(); ++part) {
    Json& schema = value.is_object() ? parts[part.key()] : parts.emplace_back();
    schema["const"] = *part;
    if (value.is_object()) names.push_back(part.key());
  }
  if (value.is_object()) return {{"properties", parts}, {"required", names}, {"additionalProperties", false}};
  return {{"prefixItems", parts}, {"minItems", value.size()}, {"maxItems", value.size()}};
}

std::vector<Demands> listed_answers(Context& context, const Case& value, const Json& schema, const char* keyword) {
  if (is_literal(value)) return {Demands{}};
  std::vector<Demands> answers;
  for (const Json* listed : listed_values(schema, keyword)) {
    context.allowance.spend(1);
    if (type_of(*listed) == value.types) answers.push_back({.schemas = {&context.document.implied(shape_of(*listed))}});
  }
  return answers;
}

std::vector<Demands> type_answers(Context& context, const Case& value) {
  Types possible = kAllTypes;
  if (lists_values(value)) {
    for (const Json* schema : value.schemas) possible &= context.outlines.of(*schema).types;
  }
  std::vector<Demands> answers;
  for (const Types type : types_to_write(value)) {
    if ((type & possible) != 0) answers.push_back({.types = type});
  }
  return answers;
}

}  // namespace

std::vector<Demands> answers_to(Context& context, const Case& value, const Question& question) {
  switch (question.kind) {
    case Question::Kind::any_of:
    case Question::Kind::one_of:
      return option_answers(context, value, *question.subject, question.kind == Question::Kind::one_of);
    case Question::Kind::condition:
      return condition_answers(context, *question.subject);
    case Question::Kind::type:
      return type_answers(context, value);
    case Question::Kind::dependency:
      return value.types == kObjects ? dependency_answers(context, value, question) : std::vector<Demands>(1);
    case Question::Kind::contains:
      if (value.types != kArrays) return {Demands{}};
      context.note_obstacle("'contains'");
      return ways_to_contain(context, value, *question.subject);
    case Question::Kind::constant:
      return listed_answers(context, value, *question.subject, "const");
    case Question::Kind::enumeration:
      return listed_answers(context, value, *question.subject, "enum");
    case Question::Kind::exclusion:
      break;
  }
  return ways_to_fail(context, value, *question.subject);
}

}  // namespace quire::text::schema
