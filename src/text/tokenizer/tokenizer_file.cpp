#include "text/tokenizer/tokenizer_file.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"

namespace quire::text {
namespace {

constexpr int kMaxTokenizerDepth = 32;
constexpr std::size_t kMaxTokenizerBytes = std::size_t{256} << 20;
constexpr std::uint64_t kMaxTokenId = (1 << 21) - 1;

// The parser's callback: takes the entries of model.vocab and model.merges as they pass, and leaves them out.
class ListReader {
 public:
  using Event = nlohmann::json::parse_event_t;

  explicit ListReader(TokenizerFile& file) : file_(&file) {}

  bool operator()(int depth, Event event, const nlohmann::json& value) {
    if (depth > kMaxTokenizerDepth) reject("it nests deeper than {} levels", kMaxTokenizerDepth);
    if (event == Event::key && depth <= 2) {
      if (depth == 1) in_model_ = value == "model";
      in_vocab_ = in_model_ && value == "vocab";
      in_merges_ = in_model_ && value == "merges";
    }
    if (depth < 3) return true;
    if (in_vocab_) return depth > 3 || read_vocab(event, value);
    return !in_merges_ || read_merge(depth, event, value);
  }

 private:
  bool read_vocab(Event event, const nlohmann::json& value) {
    if (event == Event::key) file_->spellings.push_back(value.get_ref<const std::string&>());
    if (event == Event::value) file_->ids.push_back(checked_token_id(value));
    if (event == Event::array_end) read_scored_token(value);
    return event != Event::key && event != Event::array_end;
  }

  // Unigram lists [spelling, score] in the order of the ids.
  void read_scored_token(const nlohmann::json& entry) {
    if (entry.size() != 2 || !entry[0].is_string() || !entry[1].is_number()) {
      reject("entry {} of model.vocab is not a spelling and a score", file_->ids.size());
    }
    file_->ids.push_back(checked_token_id(file_->ids.size()));
    file_->spellings.push_back(entry[0].get_ref<const std::string&>());
    file_->scores.push_back(entry[1].get<double>());
  }

  // A merge is "left right" or ["left", "right"].
  bool read_merge(int depth, Event event, const nlohmann::json& value) {
    if (event == Event::array_start) return true;
    if (event == Event::array_end && file_->merge_halves.size() % 2 == 0) return false;
    if (event != Event::value || !value.is_string()) reject("an entry of model.merges is not a pair of strings");
    std::string_view text = value.get_ref<const std::string&>();
    if (depth == 3) {
      if (text.starts_with("#version")) return false;
      const std::size_t space = text.find(' ');
      if (space == std::string_view::npos) reject("the merge '{}' is not a pair", text);
      file_->merge_halves.push_back(text.substr(0, space));
      text.remove_prefix(space + 1);
    }
    file_->merge_halves.push_back(text);
    return false;
  }

  TokenizerFile* file_;
  bool in_model_ = false;
  bool in_vocab_ = false;
  bool in_merges_ = false;
};

// A part that we pass over could change the ids. Those that transformers sets anew for each call, truncation and
// padding, do not.
void check_format(const nlohmann::json& settings) {
  constexpr std::array<std::string_view, 11> kParts{
      "version",       "truncation",     "padding", "added_tokens", "normalizer",   "piece_normalizer",
      "pre_tokenizer", "post_processor", "decoder", "model",        "role_to_token"};
  const nlohmann::json& version = member_of(settings, "version");
  if (!version.is_null() && version != "1.0" && version != "2.0") {
    reject("its version is {:.40}, and quire reads \"1.0\" and \"2.0\"", version.dump(-1, ' ', /*ensure_ascii=*/true));
  }
  for (const auto& part : settings.items()) {
    if (std::ranges::count(kParts, part.key()) == 0 && !part.value().is_null()) {
      reject("the field {:?} is not supported", part.key());
    }
  }
}

// Older files state no type, and their fields tell it.
TokenizerFile::Model model_type_of(const nlohmann::json& model) {
  using enum TokenizerFile::Model;
  std::string type = "BPE";
  if (member_of(model, "vocab").is_array()) type = "Unigram";
  if (model.contains("max_input_chars_per_word")) type = "WordPiece";
  type = setting_of(model, "type", type);
  if (type == "BPE") return bpe;
  if (type == "WordPiece") return word_piece;
  if (type == "Unigram") return unigram;
  reject("the model type {} is not supported, only BPE, WordPiece and Unigram", type);
}

}  // namespace

TokenizerFile TokenizerFile::parse(std::string_view text) {
  check_tokenizer_size(text);
  TokenizerFile file;
  try {
    file.settings = nlohmann::json::parse(text, ListReader(file));
  } catch (const Error&) {
    // Another version may spell the two lists in another way, and then the version is the cause.
    check_format(nlohmann::json::parse(text, [](int depth, auto, const auto&) { return depth <= 1; }));
    throw;
  }
  if (!file.settings.is_object()) reject("it must hold a JSON object");
  check_format(file.settings);
  const nlohmann::json& model = member_of(file.settings, "model");
  file.model = model_type_of(model);
  if (file.model == Model::bpe && !member_of(model, "merges").is_array()) reject("model.merges is missing");
  const bool scored = file.model == Model::unigram;
  if (file.ids.empty() || file.ids.size() != file.spellings.size() ||
      file.scores.size() != (scored ? file.ids.size() : 0)) {
    reject("model.vocab must {}", scored ? "list Unigram's spellings with their scores" : "map spellings to ids");
  }
  return file;
}

TokenizerFile TokenizerFile::of_vocabulary(std::string_view text) {
  using Event = nlohmann::json::parse_event_t;
  check_tokenizer_size(text);
  TokenizerFile file;
  const auto take_entry = [&](int depth, Event event, const nlohmann::json& value) {
    if (depth == 0) return true;
    if (event == Event::key) {
      file.spellings.push_back(value.get_ref<const std::string&>());
    } else {
      file.ids.push_back(checked_token_id(event == Event::value ? value : nlohmann::json()));
    }
    return event != Event::key;
  };
  file.settings = nlohmann::json::parse(text, take_entry);
  if (file.ids.empty() || file.ids.size() != file.spellings.size()) reject("the vocabulary must map spellings to ids");
  return file;
}

std::map<std::string, Token> ids_of_added_tokens(const TokenizerFile& file) {
  const nlohmann::json& entries = member_of(file.settings, "added_tokens");
  std::set<std::string_view> spellings;
  for (const nlohmann::json& entry : entries) spellings.insert(entry.at("content").get_ref<const std::string&>());
  spellings.erase("");
  std::map<std::string, Token> ids;
  for (std::size_t entry = 0; entry < file.ids.size(); ++entry) {
    if (spellings.contains(file.spellings[entry])) ids[std::string(file.spellings[entry])] = file.ids[entry];
  }
  std::size_t next = file.ids.size();
  for (const nlohmann::json& entry : entries) {
    const std::string spelling = entry.at("content");
    if (!spellings.contains(spelling) || ids.contains(spelling)) continue;
    ids[spelling] = checked_token_id(next);
    ++next;
  }
  return ids;
}

void check_tokenizer_size(std::string_view text) {
  if (text.size() > kMaxTokenizerBytes) reject("it is larger than {} MiB", kMaxTokenizerBytes >> 20);
}

Token checked_token_id(const nlohmann::json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() > kMaxTokenId) {
    reject("the token id {} is not a whole number from 0 to {}", id.dump(), kMaxTokenId);
  }
  return id.get<Token>();
}

const nlohmann::json& member_of(const nlohmann::json& object, std::string_view key) {
  static const nlohmann::json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::vector<const nlohmann::json*> steps_of(const nlohmann::json& stage, std::string_view list) {
  constexpr std::size_t kMaxSteps = 16;
  if (stage.is_null()) return {};
  if (member_of(stage, "type") != "Sequence") return {&stage};
  std::vector<const nlohmann::json*> steps;
  for (const nlohmann::json& part : member_of(stage, list)) {
    for (const nlohmann::json* step : steps_of(part, list)) steps.push_back(step);
  }
  if (steps.size() > kMaxSteps) reject("it has more than {} {}", kMaxSteps, list);
  return steps;
}

std::string configured_spelling(const nlohmann::json& token) {
  const nlohmann::json& spelling = token.is_object() ? member_of(token, "content") : token;
  return spelling.is_string() ? spelling.get<std::string>() : std::string();
}

}  // namespace quire::text
