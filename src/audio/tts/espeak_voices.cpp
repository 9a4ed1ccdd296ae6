#include "audio/tts/espeak_voices.h"

#include <sstream>

#include "base/ascii.h"

namespace quire::audio {

// A row is "5  cmn  --/M  Chinese  sit/cmn  (zh-cmn 5)(zh 5)": a priority, the code, the gender, a title, the file, and
// other codes with their priorities. The lowest priority wins.
std::map<std::string, std::string> parse_espeak_voices(const std::string& table) {
  std::map<std::string, std::string> voices;
  std::map<std::string, int> priorities;
  std::istringstream rows(lower_case(table));
  for (std::string row; std::getline(rows, row);) {
    std::istringstream words(row);
    int priority = 0;
    std::string code;
    std::string unused;
    std::string file;
    if (!(words >> priority >> code >> unused >> unused >> file)) continue;
    do {
      if (priorities.contains(code) && priorities[code] <= priority) continue;
      priorities[code] = priority;
      voices[code] = file.substr(file.rfind('/') + 1);
    } while (std::getline(words, unused, '(') && words >> code >> priority);
  }
  return voices;
}

}  // namespace quire::audio
