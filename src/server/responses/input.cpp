#include "server/responses/input.h"

#include <set>

#include "server/chat/content.h"
#include "server/chat/tools.h"
#include "server/responses/toolset.h"
#include "text/chat/turns.h"

namespace quire::server::responses {
namespace {

// A stored text takes as much on its way to tokens as one in the body does.
constexpr Bytes kBytesPerStoredByte = 32;

std::string text_of_part(const Fields& part) {
  const std::string type = part.required_text("type");
  if (type == "refusal") return part.required_text("refusal");
  if (type == "text" || type.ends_with("_text")) return part.required_text("text");
  part.refuse("type", fmt::format("is {}, but the model reads only text", excerpt(type, 64)));
}

std::string text_of_output_part(const Fields& part) {
  const std::string type = part.required_text("type");
  const bool is_unreadable = type == "input_image" || type == "input_file" || type == "input_audio";
  return is_unreadable ? std::string(kUnreadableResult) : text_of_part(part);
}

HistoryItem::Kind read_author(const Fields& message) {
  const std::string role = message.required_text("role");
  if (role == "user") return HistoryItem::Kind::user;
  if (role == "assistant") return HistoryItem::Kind::assistant;
  if (role != "system" && role != "developer") message.refuse("role", "must be user, assistant, system or developer");
  return HistoryItem::Kind::system;
}

std::string text_of_reasoning(const Fields& item) {
  for (const char* name : {"content", "summary"}) {
    std::string text = item.find(name) != nullptr ? read_text_or_parts(item, name, text_of_part) : "";
    if (!text.empty()) return text;
  }
  return {};
}

// Empty for an item that holds nothing for the model.
std::optional<HistoryItem> read_written_item(const Fields& item, const std::string& type) {
  using Kind = HistoryItem::Kind;
  if (type == "message") return HistoryItem{read_author(item), read_text_or_parts(item, "content", text_of_part)};
  if (type == "reasoning") {
    std::string text = text_of_reasoning(item);
    if (text.empty()) return std::nullopt;
    return HistoryItem{Kind::reasoning, std::move(text)};
  }
  if (type == "function_call" || type == "custom_tool_call") {
    std::string arguments = type == "function_call" ? item.required_text("arguments")
                                                    : to_text({{kCustomInputKey, item.required_text("input")}});
    return HistoryItem{Kind::call, std::move(arguments), item.required_text("call_id"), models_name_for(item)};
  }
  if (type == "function_call_output" || type == "custom_tool_call_output") {
    std::string output = read_text_or_parts(item, "output", text_of_output_part);
    return HistoryItem{Kind::result, std::move(output), item.text("call_id").value_or("")};
  }
  // The first is read with the tools. The second has no results, and the message after it tells of them.
  if (type == "additional_tools" || type == "web_search_call") return std::nullopt;
  item.refuse("type", fmt::format("is {}, which this server cannot show to a model", excerpt(type, 64)));
}

std::string type_of_item(const Fields& item) {
  const bool is_bare_id = item.find("role") == nullptr && item.find("id") != nullptr;
  return item.text("type").value_or(is_bare_id ? "item_reference" : "message");
}

// Gathers a request's history from the store and from its body.
class InputReader {
 public:
  InputReader(Call& call, const ResponseStore& store)
      : store_(store),
        tenant_(call.tenant()),
        reserve_([&call](Bytes stored) { call.reserve(kBytesPerStoredByte * stored); }) {}

  void continue_from(const std::string& id) {
    std::optional<std::vector<HistoryItem>> history = store_.history(tenant_, id, reserve_);
    if (!history) {
      throw Error(Fault::invalid, fmt::format("'previous_response_id' names no response: {}", not_stored_reason(id)),
                  "previous_response_id", "previous_response_not_found");
    }
    for (HistoryItem& item : *history) add(std::move(item));
  }

  void read(const Fields& item) {
    const std::string type = type_of_item(item);
    std::optional<HistoryItem> found = type == "item_reference" ? look_up(item) : read_written_item(item, type);
    if (!found) return;
    // Without its call, a result would be an answer to nothing. Most often the client has left its history out.
    if (found->kind == HistoryItem::Kind::result && !found->call_id.empty() && !call_ids_.contains(found->call_id)) {
      item.refuse("call_id", "names no call before this item, in 'input' or under 'previous_response_id'");
    }
    add(std::move(*found));
  }

  void add(HistoryItem item) {
    if (item.kind == HistoryItem::Kind::call) call_ids_.insert(item.call_id);
    input_.history.push_back(std::move(item));
  }

  ResponseInput take() { return std::move(input_); }

 private:
  std::optional<HistoryItem> look_up(const Fields& reference) {
    const std::string id = reference.required_text("id");
    std::optional<HistoryItem> item = store_.output_item(tenant_, id, reserve_);
    if (!item) reference.refuse("id", "names no item of a response's output: " + not_stored_reason(id));
    input_.referenced.push_back(id);
    return item;
  }

  const ResponseStore& store_;
  const int tenant_;
  const Reserver reserve_;
  ResponseInput input_;
  std::set<std::string> call_ids_;
};

text::Message as_message(const HistoryItem& item) {
  using Kind = HistoryItem::Kind;
  if (item.kind == Kind::system) return {text::Role::system, item.text};
  if (item.kind == Kind::user) return {text::Role::user, item.text};
  if (item.kind == Kind::result) return {text::Role::tool, item.text, item.call_id};
  text::Message message{text::Role::assistant};
  if (item.kind == Kind::call) {
    message.tool_calls.push_back({item.call_id, item.tool, parse_arguments(item.text)});
  } else if (item.kind == Kind::reasoning) {
    message.reasoning = item.text;
  } else {
    message.content = item.text;
  }
  return message;
}

}  // namespace

ResponseInput read_input(Call& call, const Fields& request, const ResponseStore& store) {
  InputReader reader(call, store);
  const std::optional<std::string> previous = request.text("previous_response_id");
  if (previous) reader.continue_from(*previous);
  if (previous && request.find("input") == nullptr) return reader.take();
  const Json& input = request.required("input");
  if (input.is_string()) {
    reader.add({HistoryItem::Kind::user, input.get<std::string>()});
  } else if (input.is_array()) {
    for (const Fields& item : request.objects("input")) reader.read(item);
  } else {
    request.refuse("input", "must be a string or an array of items, not " + describe(input));
  }
  return reader.take();
}

void add_messages(std::span<const HistoryItem> history, std::vector<text::Message>& messages) {
  for (const HistoryItem& item : history) {
    text::Message message = as_message(item);
    if (message.role == text::Role::assistant) {
      text::add_to_turn(messages, std::move(message));
    } else {
      messages.push_back(std::move(message));
    }
  }
}

std::string not_stored_reason(std::string_view id) {
  return fmt::format(
      "{} is not stored for this key. It was never stored, or was deleted, evicted for newer ones, or lost in a "
      "restart",
      excerpt(id, 64));
}

}  // namespace quire::server::responses
