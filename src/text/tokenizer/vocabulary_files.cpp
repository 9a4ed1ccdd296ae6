#include "text/tokenizer/vocabulary_files.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json_file.h"
#include "base/tokenizer_files.h"
#include "text/tokenizer/word_patterns.h"
#include "text/utf8.h"

namespace quire::text {
namespace {

enum class TokenizerClass { gpt2, qwen2, whisper };

constexpr const char* kEndOfText = "<|endoftext|>";

// The first that is given: the class in either config, or the model's type.
TokenizerClass tokenizer_class_of(const std::filesystem::path& folder, const nlohmann::json& config) {
  using enum TokenizerClass;
  static const std::map<std::string, TokenizerClass> kClasses{
      {"GPT2Tokenizer", gpt2}, {"gpt2", gpt2},   {"gpt_bigcode", gpt2},         {"Qwen2Tokenizer", qwen2},
      {"qwen2", qwen2},        {"qwen3", qwen2}, {"WhisperTokenizer", whisper}, {"whisper", whisper}};
  const nlohmann::json model = read_json_if_present(folder / "config.json");
  const auto type = setting_of<std::string>(model, "model_type", "none");
  const auto name = setting_of(config, "tokenizer_class", setting_of(model, "tokenizer_class", type));
  const auto found = kClasses.find(name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name);
  if (found == kClasses.end()) {
    reject("the tokenizer of {} needs a {}: only those of GPT-2, Qwen2 and Whisper do without", name, kTokenizerFile);
  }
  return found->second;
}

// The roles, such as eos_token, and the list of further special tokens. Older checkpoints keep them in another file.
nlohmann::json special_token_settings(const std::filesystem::path& folder, const nlohmann::json& config,
                                      TokenizerClass kind) {
  const char* third_role = kind == TokenizerClass::qwen2 ? "pad_token" : "bos_token";
  nlohmann::json settings{{"unk_token", kEndOfText}, {"eos_token", kEndOfText}, {third_role, kEndOfText}};
  settings.update(config);
  if (config.contains("added_tokens_decoder")) return settings;
  const nlohmann::json older = read_json_if_present(folder / "special_tokens_map.json");
  for (const auto& entry : older.items()) {
    nlohmann::json& setting = settings[entry.key()];
    if (setting.is_array() && entry.value().is_array()) {
      setting.insert(setting.end(), entry.value().begin(), entry.value().end());
    } else {
      setting = entry.value();
    }
  }
  return settings;
}

// As entries of added_tokens, in the order in which transformers gives ids to those that have none.
std::vector<nlohmann::json> special_tokens_in(const nlohmann::json& settings) {
  std::vector<nlohmann::json> tokens;
  const auto add = [&](const nlohmann::json& token) {
    if (configured_spelling(token).empty()) return;
    tokens.push_back(token.is_object() ? token : nlohmann::json{{"content", token}});
    tokens.back()["special"] = true;
  };
  for (const char* role :
       {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"}) {
    add(member_of(settings, role));
  }
  for (const char* list : {"additional_special_tokens", "extra_special_tokens"}) {
    for (const nlohmann::json& token : member_of(settings, list)) add(token);
  }
  return tokens;
}

nlohmann::json listed_added_tokens(const std::filesystem::path& folder, const nlohmann::json& settings) {
  std::map<Token, nlohmann::json> by_id;
  for (const auto& entry : member_of(settings, "added_tokens_decoder").items()) {
    by_id[checked_token_id(nlohmann::json::parse(entry.key()))] = entry.value();
  }
  if (!settings.contains("added_tokens_decoder")) {
    const nlohmann::json ids = read_json_if_present(folder / kAddedTokensFile);
    for (const auto& entry : ids.items()) by_id[checked_token_id(entry.value())] = {{"content", entry.key()}};
  }
  nlohmann::json tokens = nlohmann::json::array();
  std::map<std::string, std::size_t> places;
  for (auto& [id, token] : by_id) {
    places[configured_spelling(token)] = tokens.size();
    tokens.push_back(std::move(token));
  }
  for (nlohmann::json& special : special_tokens_in(settings)) {
    const auto [place, is_new] = places.try_emplace(configured_spelling(special), tokens.size());
    if (is_new) tokens.push_back(std::move(special));
    tokens[place->second]["special"] = true;
  }
  return tokens;
}

nlohmann::json pre_tokenizer_of(TokenizerClass kind, const nlohmann::json& settings) {
  const bool own_words = kind == TokenizerClass::qwen2;
  nlohmann::json steps = nlohmann::json::array();
  if (own_words) steps.push_back({{"type", "Split"}, {"pattern", {{"Regex", kQwen2Words}}}});
  steps.push_back({{"type", "ByteLevel"},
                   {"add_prefix_space", setting_of(settings, "add_prefix_space", false)},
                   {"use_regex", !own_words}});
  return {{"type", "Sequence"}, {"pretokenizers", steps}};
}

nlohmann::json post_processor_of(TokenizerClass kind, const nlohmann::json& settings, const TokenizerFile& file) {
  nlohmann::json pieces = nlohmann::json::array();
  const std::map<std::string, Token> ids = ids_of_added_tokens(file);
  const auto add = [&](const std::string& spelling) {
    if (ids.contains(spelling)) pieces.push_back({{"ids", {static_cast<unsigned>(ids.at(spelling))}}});
  };
  const bool whisper = kind == TokenizerClass::whisper;
  if (whisper) {
    add("<|startoftranscript|>");
    add("<|notimestamps|>");
  } else if (setting_of(settings, "add_bos_token", false)) {
    add(configured_spelling(member_of(settings, "bos_token")));
  }
  pieces.push_back({{"seq", "A"}});
  if (whisper || setting_of(settings, "add_eos_token", false)) add(configured_spelling(settings.at("eos_token")));
  return {{"type", "TemplateProcessing"}, {"single", pieces}};
}

void read_merge_lines(std::string_view text, StringTable& halves) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  for (int number = 1; !text.empty(); ++number) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    if (line.empty() || (number == 1 && line.starts_with("#version"))) continue;
    if (std::ranges::count(line, ' ') != 1 || !is_valid_utf8(line)) {
      reject("line {} of {} is not a pair of tokens", number, kMergesFile);
    }
    halves.push_back(line.substr(0, line.find(' ')));
    halves.push_back(line.substr(line.find(' ') + 1));
  }
}

}  // namespace

TokenizerFile read_vocabulary_files(const std::filesystem::path& folder, const nlohmann::json& config) {
  const TokenizerClass kind = tokenizer_class_of(folder, config);
  const nlohmann::json settings = special_token_settings(folder, config, kind);
  TokenizerFile file = TokenizerFile::of_vocabulary(read_file(folder / kVocabularyFile));
  read_merge_lines(read_file(folder / kMergesFile), file.merge_halves);
  if (file.merge_halves.size() == 0) reject("{} is empty", kMergesFile);
  file.settings["added_tokens"] = listed_added_tokens(folder, settings);
  if (kind == TokenizerClass::qwen2) file.settings["normalizer"] = {{"type", "NFC"}};
  file.settings["pre_tokenizer"] = pre_tokenizer_of(kind, settings);
  file.settings["post_processor"] = post_processor_of(kind, settings, file);
  return file;
}

}  // namespace quire::text
