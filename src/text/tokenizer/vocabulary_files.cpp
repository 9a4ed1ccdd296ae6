#include "text/tokenizer/vocabulary_files.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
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

enum class TokenizerClass { gpt2, qwen2, whisper, bert };

constexpr const char* kEndOfText = "<|endoftext|>";

// The first that is given: the class in either config, or the model's type.
TokenizerClass tokenizer_class_of(const std::filesystem::path& folder, const nlohmann::json& config, bool word_piece) {
  using enum TokenizerClass;
  static const std::map<std::string, TokenizerClass> kClasses{
      {"GPT2Tokenizer", gpt2},    {"gpt2", gpt2},   {"gpt_bigcode", gpt2},         {"Qwen2Tokenizer", qwen2},
      {"qwen2", qwen2},           {"qwen3", qwen2}, {"WhisperTokenizer", whisper}, {"whisper", whisper},
      {"BertTokenizer", bert},    {"bert", bert},   {"DistilBertTokenizer", bert}, {"distilbert", bert},
      {"ElectraTokenizer", bert}, {"electra", bert}};
  const nlohmann::json model = read_json_if_present(folder / "config.json");
  const auto type = setting_of<std::string>(model, "model_type", "none");
  const auto name = setting_of(config, "tokenizer_class", setting_of(model, "tokenizer_class", type));
  const auto found = kClasses.find(name.ends_with("Fast") ? name.substr(0, name.size() - 4) : name);
  if (found == kClasses.end() || (found->second == bert) != word_piece) {
    reject("the tokenizer of {} needs a {}: only those of {} do without", name, kTokenizerFile,
           word_piece ? "BERT, DistilBERT and ELECTRA" : "GPT-2, Qwen2 and Whisper");
  }
  return found->second;
}

nlohmann::json default_special_tokens(TokenizerClass kind) {
  if (kind == TokenizerClass::bert) {
    return {{"unk_token", "[UNK]"},
            {"sep_token", "[SEP]"},
            {"pad_token", "[PAD]"},
            {"cls_token", "[CLS]"},
            {"mask_token", "[MASK]"}};
  }
  const char* third_role = kind == TokenizerClass::qwen2 ? "pad_token" : "bos_token";
  return {{"unk_token", kEndOfText}, {"eos_token", kEndOfText}, {third_role, kEndOfText}};
}

// The roles, such as eos_token, and the list of further special tokens. Older checkpoints keep them in another file.
nlohmann::json special_token_settings(const std::filesystem::path& folder, const nlohmann::json& config,
                                      TokenizerClass kind) {
  nlohmann::json settings = default_special_tokens(kind);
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
  for (const char* role : kSpecialTokenRoles) add(member_of(settings, role));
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

nlohmann::json bert_post_processor_of(const nlohmann::json& settings, const TokenizerFile& file) {
  const std::map<std::string, Token> ids = ids_of_added_tokens(file);
  const auto token_in_role = [&](const char* role) {
    const auto found = ids.find(configured_spelling(member_of(settings, role)));
    if (found == ids.end()) reject("the tokenizer has no {}", role);
    return nlohmann::json::array({found->first, static_cast<unsigned>(found->second)});
  };
  return {{"type", "BertProcessing"}, {"cls", token_in_role("cls_token")}, {"sep", token_in_role("sep_token")}};
}

std::string_view without_byte_order_mark(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  return text.substr(text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
}

// Removes the first line from `text`, and returns it without its line break.
std::string_view take_first_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

// A line's number, counted from 0, is its token's id.
void read_token_lines(std::string_view text, TokenizerFile& file) {
  check_tokenizer_size(text);
  text = without_byte_order_mark(text);
  if (text.empty()) reject("it is empty");
  while (!text.empty()) {
    const std::string_view line = take_first_line(text);
    if (!is_valid_utf8(line)) reject("line {} is not valid UTF-8", file.ids.size() + 1);
    file.ids.push_back(checked_token_id(file.ids.size()));
    file.spellings.push_back(line);
  }
}

void read_merge_lines(std::string_view text, StringTable& halves) {
  text = without_byte_order_mark(text);
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_first_line(text));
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
  const TokenizerClass kind = tokenizer_class_of(folder, config, /*word_piece=*/false);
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

TokenizerFile read_word_piece_file(const std::filesystem::path& folder, const nlohmann::json& config) {
  const TokenizerClass kind = tokenizer_class_of(folder, config, /*word_piece=*/true);
  const nlohmann::json settings = special_token_settings(folder, config, kind);
  TokenizerFile file;
  file.model = TokenizerFile::Model::word_piece;
  read_token_lines(read_file(folder / kWordPieceFile), file);
  file.settings["model"] = {{"unk_token", configured_spelling(member_of(settings, "unk_token"))}};
  file.settings["added_tokens"] = listed_added_tokens(folder, settings);
  file.settings["normalizer"] = bert_options_in(config);
  file.settings["normalizer"]["type"] = "BertNormalizer";
  file.settings["pre_tokenizer"] = {{"type", "BertPreTokenizer"}};
  file.settings["post_processor"] = bert_post_processor_of(settings, file);
  file.settings["decoder"] = {{"type", "WordPiece"}};
  return file;
}

nlohmann::json bert_options_in(const nlohmann::json& config) {
  nlohmann::json options = nlohmann::json::object();
  const auto take = [&](const char* key, const char* option) {
    if (config.contains(key)) options[option] = config[key];
  };
  take("do_lower_case", "lowercase");
  take("strip_accents", "strip_accents");
  take("tokenize_chinese_chars", "handle_chinese_chars");
  return options;
}

}  // namespace quire::text
