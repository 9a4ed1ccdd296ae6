#include "text/grammar/schema/splitter.h"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "text/grammar/schema/answers.h"
#include "text/grammar/schema/array_cases.h"
#include "text/grammar/schema/object_cases.h"
#include "text/grammar/schema/scalar_cases.h"

namespace quire::text::schema {
namespace {

// Independent questions multiply the cases. Beyond this many, or once a goal or the schema has cost its share of the
// steps, a question that one case has already followed in full gets only its first good answer in the others.
constexpr std::size_t kPlentyOfCases = 128;
constexpr std::size_t kStepsOfOneGoal = Allowance::kMaxSteps / 20;
constexpr std::size_t kStepsOfAllGoals = Allowance::kMaxSteps / 2;
// How many answers may come to nothing in the search for one case.
constexpr int kMostDeadEnds = 200;
// How many levels of required properties and items are examined before a case is assumed to have values.
constexpr int kDeepestCheck = 3;

}  // namespace

// Settles the questions that have one answer, and stops at the first that has none or several.
std::optional<Splitter::Fork> Splitter::next_fork(Case& value, Allowance::Loan& loan) {
  while (value.types != 0 && !value.open.empty()) {
    context_.allowance.spend(1 + value.schemas.size() / 4 + value.open.size() / 16);
    const auto next = std::ranges::min_element(value.open, {}, &Question::kind);
    Fork fork{*next};
    value.open.erase(next);
    fork.answers = answers_to(context_, value, fork.question);
    if (fork.answers.size() == 1) {
      value.add(context_, fork.answers[0]);
      continue;
    }
    std::ranges::stable_sort(fork.answers, {}, &Demands::is_last_resort);
    context_.allowance.spend(fork.answers.size());
    for (const Demands& answer : fork.answers) loan.add(answer.bytes());
    return fork;
  }
  return value.types == 0 ? std::optional(Fork{}) : std::nullopt;
}

Case Splitter::answered(const Case& value, const Demands& answer, Allowance::Loan& loan) {
  Case next = value;
  next.add(context_, answer);
  const Bytes bytes = next.bytes() + sizeof(Question) * next.open.size();
  context_.allowance.spend(bytes / 256);
  loan.add(bytes);
  return next;
}

// Depth first.
std::optional<Case> Splitter::first_case(Case start, int depth, Allowance::Loan& loan) {
  struct Choice {
    Case value;
    std::vector<Demands> answers;
    std::size_t tried = 0;
  };
  Allowance::Loan search_loan(context_.allowance);
  std::vector<Choice> path;
  int dead_ends = 0;
  for (Case value = std::move(start); dead_ends <= kMostDeadEnds;) {
    std::optional<Fork> fork = next_fork(value, search_loan);
    if (!may_have_value(value, depth)) {
      ++dead_ends;
    } else if (fork) {
      path.push_back({value, std::move(fork->answers)});
    } else {
      loan.add(value.bytes());
      return value;
    }
    while (!path.empty() && path.back().tried == path.back().answers.size()) path.pop_back();
    if (path.empty()) break;
    Choice& choice = path.back();
    value = answered(choice.value, choice.answers[choice.tried], search_loan);
    ++choice.tried;
  }
  return std::nullopt;
}

// Breadth first, so that the outer choices are the last to be narrowed.
std::vector<Case> Splitter::cases_of(const Goal& goal, Allowance::Loan& loan) {
  const std::size_t step_limit = std::min(context_.allowance.spent_steps() + kStepsOfOneGoal, kStepsOfAllGoals);
  std::vector<Case> cases;
  std::set<std::pair<Question::Kind, const Json*>> followed;
  std::deque<Case> pending;
  pending.push_back(answered({}, {goal.schemas, goal.excluded}, loan));
  while (!pending.empty()) {
    Case value = std::move(pending.front());
    pending.pop_front();
    const std::optional<Fork> fork = next_fork(value, loan);
    if (!fork) {
      cases.push_back(std::move(value));
      continue;
    }
    const Question::Kind kind = fork->question.kind;
    const bool has_room =
        cases.size() + pending.size() < kPlentyOfCases && context_.allowance.spent_steps() < step_limit;
    const bool is_new = kind != Question::Kind::exclusion && followed.emplace(kind, fork->question.subject).second;
    const bool follows_all = has_room || is_new || kind == Question::Kind::type;
    bool is_answered = false;
    for (const Demands& answer : fork->answers) {
      if (is_answered && (answer.is_last_resort || !follows_all)) break;
      Case next = answered(value, answer, loan);
      // A case with only its type left to choose splits no further, and linking finds out if it is empty.
      const bool is_plain = follows_all && kind <= Question::Kind::type && kind != Question::Kind::condition &&
                            next.excluded.empty() && next.open.size() <= 1;
      std::optional<Case> found = is_plain ? std::nullopt : first_case(next, 0, loan);
      if (!is_plain && !found) continue;
      is_answered = true;
      if (follows_all) {
        pending.push_back(std::move(next));
      } else if (found) {
        cases.push_back(std::move(*found));
      }
    }
  }
  return cases;
}

bool Splitter::allows_name(const Case& object, std::string_view name) {
  Goal key{keyword_values(object.schemas, "propertyNames")};
  if (key.schemas.empty()) return true;
  context_.note_obstacle("'propertyNames'");
  key.schemas.push_back(&context_.document.implied({{"type", "string"}, {"const", name}}));
  // For a constant string the answer is no guess.
  return may_have_value(key, 0);
}

bool Splitter::may_have_value(const Goal& goal, int depth) {
  constexpr Bytes kGoalBytes = 160;
  Goal key = simplified(context_, goal);
  if (const auto known = has_value_.find(key); known != has_value_.end()) return known->second;
  Allowance::Loan loan(context_.allowance);
  const bool found = first_case(answered({}, {key.schemas, key.excluded}, loan), depth, loan).has_value();
  loan_.add(kGoalBytes + 2 * sizeof(const Json*) * (key.schemas.size() + key.excluded.size()));
  has_value_.emplace(std::move(key), found);
  return found;
}

bool Splitter::may_have_value(const Case& value, int depth) {
  const std::vector<Types> types = types_to_write(value);
  if (types.size() != 1) return !types.empty();
  if (types[0] == value.types) return may_have_typed_value(value, depth);
  Case typed = value;
  typed.types = types[0];
  return may_have_typed_value(typed, depth);
}

bool Splitter::may_have_typed_value(const Case& value, int depth) {
  context_.allowance.spend(2 * value.schemas.size());
  if (is_literal(value)) return !literal_texts(context_, value).empty();
  if (value.types == kStrings) return string_rule(context_, value).count({}, 1) > 0;
  if ((value.types & kNumbers) != 0) {
    const NumberRule rule = number_rule(value);
    return rule.count(rule.low, rule.high, {}) > 0;
  }
  const SizeLimits size = value.types == kArrays ? array_size(value) : object_size(value);
  if (size.min > size.max) return false;
  if (depth == kDeepestCheck) return true;
  if (value.types == kArrays) {
    for (std::uint32_t position = 0; position < std::min(size.min, tuple_length(value) + 1); ++position) {
      if (!may_have_value(item_goal(context_, value, position), depth + 1)) return false;
    }
    return true;
  }
  std::uint32_t required = 0;
  const DeclaredProperties declared = declared_properties(context_, value);
  for (const auto& property : declared.all) {
    if (!property.required) continue;
    ++required;
    if (required > size.max || !may_have_value(property_goal(context_, value, property.name), depth + 1)) return false;
  }
  return true;
}

}  // namespace quire::text::schema
