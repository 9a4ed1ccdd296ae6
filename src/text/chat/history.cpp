#include "text/chat/history.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "text/chat/reasoning.h"
#include "text/chat/turns.h"
#include "text/jinja/template.h"

namespace quire::text {
namespace {

using JsonMessage = nlohmann::ordered_json;
using JsonMessages = nlohmann::ordered_json;  // an array

bool has_role(const JsonMessage& message, std::string_view role) {
  return message["role"].get_ref<const std::string&>() == role;
}
bool has_calls(const JsonMessage& message) { return message.contains("tool_calls"); }
std::string& content_of(JsonMessage& message) { return message["content"].get_ref<std::string&>(); }
JsonMessage empty_turn(const char* role) { return {{"role", role}, {"content", ""}}; }

// Joins each message to the one before it, where `joins(earlier, later)` holds.
template <typename Joins>
void join_where(JsonMessages& messages, const char* separator, const Joins& joins) {
  JsonMessages result = JsonMessages::array();
  for (JsonMessage& message : messages) {
    if (result.empty() || !joins(result.back(), message)) {
      result.push_back(std::move(message));
    } else {
      append_part(content_of(result.back()), content_of(message), separator);
    }
  }
  messages = std::move(result);
}

void join_system_messages(JsonMessages& messages) {
  join_where(messages, "\n\n", [](const JsonMessage& earlier, const JsonMessage& later) {
    return has_role(earlier, "system") && has_role(later, "system");
  });
}

void give_late_system_messages_to_user(JsonMessages& messages) {
  bool is_late = false;
  for (JsonMessage& message : messages) {
    if (!has_role(message, "system")) {
      is_late = true;
    } else if (is_late) {
      message["role"] = "user";
    }
  }
}

void give_system_messages_to_user(JsonMessages& messages) {
  for (JsonMessage& message : messages) {
    if (has_role(message, "system")) message["role"] = "user";
  }
}

// As text, calls and results have no ids, and only their order pairs them.
void sort_results_by_call(JsonMessages& messages) {
  auto& list = messages.get_ref<JsonMessages::array_t&>();
  for (auto message = list.begin(); message != list.end(); ++message) {
    if (!has_calls(*message)) continue;
    std::map<std::string, std::size_t> places;  // by the call's id
    for (const JsonMessage& call : (*message)["tool_calls"]) places.emplace(call.value("id", ""), places.size());
    const auto place_of = [&](const JsonMessage& result) {
      const auto found = places.find(result.value("tool_call_id", ""));
      return found == places.end() ? places.size() : found->second;
    };
    const auto end =
        std::find_if(message + 1, list.end(), [](const JsonMessage& next) { return !has_role(next, "tool"); });
    std::stable_sort(message + 1, end,
                     [&](const JsonMessage& a, const JsonMessage& b) { return place_of(a) < place_of(b); });
  }
}

void write_calls_as_text(JsonMessages& messages) {
  sort_results_by_call(messages);
  for (JsonMessage& message : messages) {
    if (!has_calls(message)) continue;
    std::string text = content_of(message);
    for (const JsonMessage& call : message["tool_calls"]) append_part(text, jinja::python_json(call["function"]), "\n");
    message["content"] = std::move(text);
    message.erase("tool_calls");
  }
}

void give_results_to_user(JsonMessages& messages) {
  for (JsonMessage& message : messages) {
    if (has_role(message, "tool")) content_of(message).insert(0, "Function result: ");
  }
  join_where(messages, "\n", [](const JsonMessage& earlier, const JsonMessage& later) {
    return has_role(earlier, "tool") && has_role(later, "tool");
  });
  for (JsonMessage& message : messages) {
    if (has_role(message, "tool")) message["role"] = "user";
  }
}

// Each call gets a turn of its own, which its result follows.
void separate_calls(JsonMessages& messages) {
  JsonMessages result = JsonMessages::array();
  for (std::size_t at = 0; at < messages.size();) {
    JsonMessage message = std::move(messages[at]);
    ++at;
    if (!has_calls(message) || message["tool_calls"].size() == 1) {
      result.push_back(std::move(message));
      continue;
    }
    const std::size_t first_result = at;
    std::multimap<std::string, std::size_t> results;  // by the call's id
    for (; at < messages.size() && has_role(messages[at], "tool"); ++at) {
      results.emplace(messages[at].value("tool_call_id", ""), at);
    }
    JsonMessages calls = std::move(message["tool_calls"]);
    for (JsonMessage& call : calls) {
      const std::string id = call.value("id", "");
      message["tool_calls"] = JsonMessages::array({std::move(call)});
      result.push_back(std::exchange(message, empty_turn("assistant")));
      const auto answer = results.lower_bound(id);
      if (answer == results.end() || answer->first != id) continue;
      result.push_back(std::exchange(messages[answer->second], nullptr));
      results.erase(answer);
    }
    for (std::size_t other = first_result; other < at; ++other) {
      if (!messages[other].is_null()) result.push_back(std::move(messages[other]));
    }
  }
  messages = std::move(result);
}

void separate_text_from_calls(JsonMessages& messages) {
  JsonMessages result = JsonMessages::array();
  for (JsonMessage& message : messages) {
    if (has_calls(message) && !content_of(message).empty()) {
      result.push_back({{"role", "assistant"}, {"content", std::exchange(content_of(message), {})}});
    }
    result.push_back(std::move(message));
  }
  messages = std::move(result);
}

// One of the turns that templates want to alternate. Calls and their results stand between those.
bool is_spoken_turn(const JsonMessage& message) {
  return has_role(message, "user") || (has_role(message, "assistant") && !has_calls(message));
}

void join_turns(JsonMessages& messages) {
  join_where(messages, "\n\n", [](const JsonMessage& earlier, const JsonMessage& later) {
    return is_spoken_turn(earlier) && is_spoken_turn(later) && earlier["role"] == later["role"];
  });
}

// Empty turns make the user speak first, and stand between two turns of one role that only calls keep apart.
void fill_missing_turns(JsonMessages& messages) {
  JsonMessages result = JsonMessages::array();
  std::optional<std::size_t> last_turn;  // in `result`
  for (JsonMessage& message : messages) {
    if (!last_turn && !has_role(message, "system") && !has_role(message, "user")) {
      last_turn = result.size();
      result.push_back(empty_turn("user"));
    }
    const bool is_turn = is_spoken_turn(message);
    if (is_turn && last_turn && *last_turn + 1 < result.size() && result[*last_turn]["role"] == message["role"]) {
      if (has_role(message, "user")) {
        result.push_back(empty_turn("assistant"));
      } else {
        result.insert(result.begin() + static_cast<std::ptrdiff_t>(*last_turn) + 1, empty_turn("user"));
      }
    }
    if (is_turn) last_turn = result.size();
    result.push_back(std::move(message));
  }
  messages = std::move(result);
}

// The turn that is continued is never empty, since it ends with the place to continue from.
void drop_empty_turns(JsonMessages& messages) {
  std::erase_if(messages.get_ref<JsonMessages::array_t&>(), [](const JsonMessage& message) {
    return has_role(message, "assistant") && !has_calls(message) &&
           message["content"].get_ref<const std::string&>().empty();
  });
}

// For a template that shows a single message, such as one made for instructions alone.
void write_transcript(JsonMessages& messages) {
  JsonMessage transcript = empty_turn("user");
  for (JsonMessage& message : messages) {
    const std::string& role = message["role"].get_ref<const std::string&>();
    append_part(content_of(transcript), role + ": " + content_of(message), "\n\n");
  }
  messages = JsonMessages::array({std::move(transcript)});
}

// A set of repairs is a union of these bits.
enum Repair : unsigned {
  kDropEmptyTurns = 1U << 0,
  kJoinSystem = 1U << 1,
  kLateSystemToUser = 1U << 2,
  kSystemToUser = 1U << 3,
  kCallsAsText = 1U << 4,
  kResultsToUser = 1U << 5,
  kSeparateCalls = 1U << 6,
  kSeparateText = 1U << 7,
  kJoinTurns = 1U << 8,
  kFillTurns = 1U << 9,
  kUsualRepairs = (1U << 10) - 1,
  kTranscript = 1U << 10,
};

// In the order in which they are made.
constexpr std::pair<Repair, void (*)(JsonMessages&)> kRepairs[] = {
    {kDropEmptyTurns, drop_empty_turns},
    {kJoinSystem, join_system_messages},
    {kLateSystemToUser, give_late_system_messages_to_user},
    {kSystemToUser, give_system_messages_to_user},
    {kCallsAsText, write_calls_as_text},
    {kResultsToUser, give_results_to_user},
    {kSeparateCalls, separate_calls},
    {kSeparateText, separate_text_from_calls},
    {kJoinTurns, join_turns},
    {kFillTurns, fill_missing_turns},
    {kTranscript, write_transcript},
};

// In the order in which we try to do without them: first those that stray furthest from what the model was taught.
constexpr unsigned kLeastWanted[] = {kCallsAsText | kResultsToUser,
                                     kResultsToUser,
                                     kSystemToUser,
                                     kFillTurns,
                                     kLateSystemToUser,
                                     kSeparateCalls,
                                     kSeparateText,
                                     kJoinTurns,
                                     kJoinSystem,
                                     kDropEmptyTurns};

void repair(JsonMessages& messages, unsigned repairs) {
  for (const auto& [bit, make] : kRepairs) {
    if ((repairs & bit) != 0) make(messages);
  }
}

// A history with a numbered label in place of each text. What a template does with it shows what it would do with the
// real one, whose texts may be long, may repeat each other, and may be trimmed or escaped on their way.
class LabelledHistory {
 public:
  LabelledHistory(const JsonMessages& messages, const JsonMessages& tools, const HistoryRenderer& render)
      : render_(render) {
    for (const JsonMessage& message : messages) {
      JsonMessage labelled = JsonMessage::object();
      for (const auto& field : message.items()) labelled[field.key()] = labelled_field(field.key(), field.value());
      messages_.push_back(std::move(labelled));
    }
    if (tools.empty()) return;
    tools_ = JsonMessages::array({tools.front()});
    tools_[0]["function"]["name"] = next_label("'tools'");
  }

  JsonMessages repaired(unsigned repairs) const {
    JsonMessages messages = messages_;
    repair(messages, repairs);
    return messages;
  }

  // Why the template does not take this form. Empty if it does.
  std::optional<Error> problem_with(const JsonMessages& form) const {
    try {
      const std::string prompt = render_(form, tools_);
      require_labels(prompt);
      require_first_role(form, prompt);
      return std::nullopt;
    } catch (const Error& error) {
      return error;
    }
  }

 private:
  // Digits alone, which no escaping or change of case alters.
  static constexpr std::string_view kLabelStart = "7391046528";
  static constexpr std::size_t kLabelDigits = 7;

  std::string next_label(std::string part) {
    parts_.push_back(std::move(part));
    return fmt::format("{}{:0{}}", kLabelStart, parts_.size() - 1, kLabelDigits);
  }

  JsonMessage labelled_field(const std::string& key, const JsonMessage& value) {
    const auto label = [&] { return next_label(fmt::format("'messages[{}].{}'", messages_.size(), key)); };
    if (key == "content") {
      const bool is_blank = value.get_ref<const std::string&>().find_first_not_of(kWhitespace) == std::string::npos;
      return is_blank ? value : JsonMessage(label());
    }
    if (key != "tool_calls") return value;
    JsonMessages calls = value;
    for (JsonMessage& call : calls) {
      JsonMessage& arguments = call["function"]["arguments"];
      arguments = arguments.is_object() ? JsonMessage{{"label", label()}} : JsonMessage(label());
    }
    return calls;
  }

  void require_labels(std::string_view prompt) const {
    std::vector<bool> shown(parts_.size());
    for (std::size_t at = 0; (at = prompt.find(kLabelStart, at)) != std::string_view::npos;) {
      at += kLabelStart.size();
      const std::string_view digits = prompt.substr(at, kLabelDigits);
      std::size_t number = shown.size();
      std::from_chars(digits.data(), digits.data() + digits.size(), number);
      if (number < shown.size()) shown[number] = true;
    }
    const auto missing = std::find(shown.begin(), shown.end(), false);
    if (missing == shown.end()) return;
    throw Error(Fault::invalid, fmt::format("the model's chat template leaves out {}", parts_[missing - shown.begin()]),
                "messages");
  }

  // With tools, Llama 3's template gives the first turn to the user, whoever it belongs to.
  void require_first_role(const JsonMessages& form, const std::string& prompt) const {
    const auto first =
        std::find_if(form.begin(), form.end(), [](const JsonMessage& m) { return !has_role(m, "system"); });
    if (tools_.is_null() || first == form.end() || has_role(*first, "user")) return;
    JsonMessages changed = form;
    changed[first - form.begin()]["role"] = "user";
    try {
      if (render_(std::move(changed), tools_) != prompt) return;
    } catch (const Error&) {
      return;  // it tells the roles apart
    }
    throw Error(Fault::invalid, "the model's chat template needs a user's turn first", "messages");
  }

  const HistoryRenderer& render_;
  JsonMessages messages_ = JsonMessages::array();
  JsonMessages tools_;
  std::vector<std::string> parts_;  // [label]: the field that it stands for
};

}  // namespace

void spell_out_calls(JsonMessages& messages) { repair(messages, kCallsAsText | kResultsToUser); }

void put_calls_in_content(JsonMessages& messages, CallWriter write) {
  sort_results_by_call(messages);
  for (JsonMessage& message : messages) {
    if (!has_calls(message)) continue;
    nlohmann::ordered_json functions = nlohmann::ordered_json::array();
    for (JsonMessage& call : message["tool_calls"]) functions.push_back(std::move(call["function"]));
    content_of(message) += write(functions);
    message.erase("tool_calls");
  }
}

void fit_history(JsonMessages& messages, const JsonMessages& tools, const HistoryRenderer& render) {
  const LabelledHistory history(messages, tools, render);
  const std::optional<Error> problem = history.problem_with(history.repaired(0));
  if (!problem) return;
  unsigned repairs = kUsualRepairs;
  JsonMessages form = history.repaired(repairs);
  if (history.problem_with(form)) {
    if (history.problem_with(history.repaired(kCallsAsText | kTranscript))) throw Error(*problem);
    return repair(messages, kCallsAsText | kTranscript);
  }
  for (const unsigned unwanted : kLeastWanted) {
    JsonMessages milder = history.repaired(repairs & ~unwanted);
    if (milder != form && history.problem_with(milder)) continue;
    repairs &= ~unwanted;
    form = std::move(milder);
  }
  repair(messages, repairs);
}

}  // namespace quire::text
