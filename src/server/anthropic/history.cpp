#include "server/anthropic/history.h"

#include "server/anthropic/signature.h"
#include "server/chat/content.h"
#include "server/http/http.h"
#include "text/chat/turns.h"
#include "text/utf8.h"

namespace quire::server::anthropic {
namespace {

bool is_text_document(const Fields& block) {
  const std::string source = block.required_object("source").required_text("type");
  return source == "text" || source == "content";
}

std::string text_of_block(const Fields& block);

std::string text_of_document(const Fields& block) {
  if (!is_text_document(block)) block.refuse("source", "must be of type text or content: the model reads only text");
  const Fields source = block.required_object("source");
  std::string text = block.text("title").value_or("");
  text::append_part(text, block.text("context").value_or(""));
  text::append_part(text, source.text("type") == "text" ? source.required_text("data")
                                                        : read_text_or_parts(source, "content", text_of_block));
  return text;
}

std::string text_of_search_result(const Fields& block) {
  return fmt::format("{}\n{}\n{}", block.required_text("title"), block.required_text("source"),
                     read_text_or_parts(block, "content", text_of_block));
}

std::string text_of_block(const Fields& block) {
  const std::string type = block.required_text("type");
  if (type == "text") return block.required_text("text");
  if (type == "document") return text_of_document(block);
  if (type == "search_result") return text_of_search_result(block);
  block.refuse("type", fmt::format("is {}, but the model reads only text here", excerpt(type, 64)));
}

std::string text_of_result_block(const Fields& block) {
  const std::string type = block.required_text("type");
  if (type == "image" || (type == "document" && !is_text_document(block))) return std::string(kUnreadableResult);
  if (type == "tool_reference") return fmt::format("You can call the tool {}.", block.required_text("tool_name"));
  return text_of_block(block);
}

// Claude Code starts with a line for Anthropic's accounts. It differs between requests, and would defeat the prefix
// cache.
std::string text_of_system_block(const Fields& block) {
  std::string text = text_of_block(block);
  if (text.starts_with("x-anthropic-billing-header:")) text.erase(0, text.find('\n'));
  return text;
}

text::Message read_tool_result(const Fields& block) {
  text::Message result{.role = text::Role::tool, .tool_call_id = block.required_text("tool_use_id")};
  if (block.find("content") != nullptr) result.content = read_text_or_parts(block, "content", text_of_result_block);
  // No template has a place for the flag.
  if (block.boolean("is_error").value_or(false)) result.content.insert(0, "Error: ");
  return result;
}

std::string read_thinking_block(const Fields& block) {
  std::string thinking = block.text("thinking").value_or("");
  if (!thinking.empty()) return thinking;
  thinking = thinking_hidden_in(block.text("signature").value_or(""));
  if (!text::is_valid_utf8(thinking)) block.refuse("signature", "is damaged");
  return thinking;
}

text::Message read_block(const Fields& block, text::Role role) {
  const std::string type = block.required_text("type");
  if (role == text::Role::user && type == "tool_result") return read_tool_result(block);
  if (role != text::Role::assistant) return {role, text_of_block(block)};
  if (type == "thinking") return {.role = role, .reasoning = read_thinking_block(block)};
  if (type == "redacted_thinking") return {role};
  if (type != "tool_use") return {role, text_of_block(block)};
  text::Message message{role};
  message.tool_calls.push_back(
      {block.required_text("id"), block.required_text("name"), block.required_object("input").json()});
  return message;
}

void add_message(const Fields& message, std::vector<text::Message>& history) {
  const std::optional<text::Role> role = text::role_named(message.required_text("role"));
  if (!role || role == text::Role::tool) message.refuse("role", "must be user, assistant or system");
  // A system message may hold settings alone.
  if (role == text::Role::system && message.find("content") == nullptr) return;
  const Json& content = message.required("content");
  if (!content.is_array() || content.empty()) {
    return text::add_to_turn(history, {*role, read_text_or_parts(message, "content", text_of_block)});
  }
  for (const Fields& block : message.objects("content")) text::add_to_turn(history, read_block(block, *role));
}

}  // namespace

std::vector<text::Message> read_history(const Fields& request) {
  std::vector<text::Message> history;
  if (request.find("system") != nullptr) {
    std::string system = read_text_or_parts(request, "system", text_of_system_block);
    if (!system.empty()) history.push_back({text::Role::system, std::move(system)});
  }
  if (request.required("messages").empty()) request.refuse("messages", "must not be empty");
  for (const Fields& message : request.objects("messages")) add_message(message, history);
  return history;
}

}  // namespace quire::server::anthropic
