// Redis's MGET, through hiredis.
#include <hiredis/hiredis.h>

#include <stdexcept>
#include <string_view>
#include <vector>

#include "tests/bench/rivals/rivals.h"

namespace lutd::bench {
namespace {

class Redis final : public load::Requester {
 public:
  explicit Redis(int port) : context_(redisConnect("127.0.0.1", port), redisFree) {
    if (!context_ || context_->err != 0) throw std::runtime_error("cannot reach Redis");
  }

  void Fill(const Tensor& table) {
    const uint64_t row_bytes = table.spec.row_bytes();
    for (uint32_t row = 0; row < table.spec.shape[0]; ++row) {
      Begin("SET");
      Add(std::as_bytes(std::span(&row, 1)));
      Add(std::span(table.bytes).subspan(row * row_bytes, row_bytes));
      const Reply reply = Call();
      if (!reply || reply->type == REDIS_REPLY_ERROR) throw std::runtime_error("SET has failed");
    }
  }

  void Prepare(const load::Gather& gather) override {
    Begin("MGET");
    for (const uint32_t& index : gather.indices.values<uint32_t>()) {
      Add(std::as_bytes(std::span(&index, 1)));
    }
  }

  absl::StatusOr<Bytes> Send(const load::Gather& /*gather*/) override {
    const Reply reply = Call();
    if (!reply) return absl::UnavailableError(context_->errstr);
    rows_.clear();
    for (const redisReply* row : std::span(reply->element, reply->elements)) {
      rows_.append(row->str, row->len);
    }
    return std::as_bytes(std::span(rows_));
  }

 private:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  void Begin(std::string_view command) {
    words_.assign(1, command.data());
    lengths_.assign(1, command.size());
  }

  void Add(Bytes word) {
    words_.push_back(reinterpret_cast<const char*>(word.data()));
    lengths_.push_back(word.size());
  }

  Reply Call() {
    return {static_cast<redisReply*>(redisCommandArgv(
                context_.get(), static_cast<int>(words_.size()), words_.data(), lengths_.data())),
            freeReplyObject};
  }

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
  std::vector<const char*> words_;
  std::vector<size_t> lengths_;
  std::string rows_;
};

}  // namespace

void FillRedis(int port, const Tensor& table) { Redis(port).Fill(table); }

std::unique_ptr<load::Requester> ConnectToRedis(int port) { return std::make_unique<Redis>(port); }

}  // namespace lutd::bench
