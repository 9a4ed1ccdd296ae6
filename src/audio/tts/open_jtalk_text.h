#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

// What Open JTalk can take of a text, and what it made of it. All text is valid UTF-8.
namespace quire::audio {

// Bytes in the next job. A long text is cut near its middle or at the cap, so that no job is a lone full stop, which
// Open JTalk refuses.
std::size_t open_jtalk_job_size(std::string_view text);

// Where to cut a job in two, or nothing when it is too short to have run out of memory.
std::optional<std::size_t> open_jtalk_job_middle(std::string_view job);

// The first stretch of kanji in `text`, as a part of it.
std::string_view first_kanji(std::string_view text);

// The first kanji that Open JTalk's dictionary lacks, as a part of `job`. It makes a pause of them, and says so only
// in the trace that its -ot option writes.
std::string_view first_unread_kanji(std::string_view job, std::string_view trace);

}  // namespace quire::audio
