#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "base/file.h"
#include "batch/disk/transfers.h"

namespace quire::batch {

// A private folder with one file for each block, of bounded size, from which the least recently used go first. Nothing
// that the disk does wrong is an error here: the block is just not kept. One thread may save while others load.
class BlockFiles final : public BlockIndex {
 public:
  // Moves one piece of a block, at `offset`, to or from the file's side. False once the block is gone.
  using Mover = std::function<bool(Bytes offset, std::span<std::byte> piece)>;

  // Null without a folder, or while another process uses it. Throws `usage` for one that cannot be made private.
  static std::unique_ptr<BlockFiles> open(const DiskCacheOptions& options);

  bool contains(const BlockName& name) const override;
  Bytes bytes() const;

  // False if the block is not there.
  bool mark_used(const BlockName& name, LastUse last_use);
  void save(const BlockName& name, Bytes block_bytes, LastUse last_use, const Mover& fetch);
  // Every piece is checked before it is delivered. A file that fails is removed.
  bool load(const BlockName& name, Bytes block_bytes, const Mover& deliver);
  // Asks the system to start reading it.
  void expect(const BlockName& name) const;

 private:
  struct Record {
    Bytes bytes;
    LastUse last_use;
  };

  BlockFiles(std::filesystem::path folder, File lock, Bytes limit);

  std::filesystem::path path_of(const BlockName& name) const { return folder_ / name.file_name(); }
  void record(const BlockName& name, Record record);
  void forget(const BlockName& name);
  void remove(const BlockName& name);
  // Removes files that were last used before `newcomer`, until `bytes` more fit. False if they still do not.
  bool make_room(Bytes bytes, LastUse newcomer);
  void write_file(const BlockName& name, Bytes block_bytes, LastUse last_use, const Mover& fetch);

  const std::filesystem::path folder_;
  const File lock_;
  const Bytes limit_;
  bool has_warned_ = false;  // the saving thread's

  mutable std::mutex mutex_;  // never held while the disk is used
  std::map<BlockName, Record> records_;
  std::set<std::pair<LastUse, BlockName>> by_age_;
  Bytes bytes_ = 0;
};

}  // namespace quire::batch
