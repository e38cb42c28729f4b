// `if_generation` holds only in the catalog where the client read that generation.
#include <array>
#include <functional>

#include "client/grpc/seen_generations.h"
#include "tests/client/local_daemon.h"

namespace lutd::test {
namespace {

using client::SeenGenerations;

constexpr std::array kMine = {7};
constexpr std::array kRowZero = {0};

class ConditionsTest : public ClientTest {
 protected:
  // Starts a new catalog, in which someone else's "t" has generation 1.
  void Restore() {
    daemon_.Start();
    ASSERT_EQ(daemon_.Put("t", {9}), 1);
    Must(client_.Status());  // Unlike a change, it waits for the new connection.
  }

  absl::Status PutIf(uint64_t generation, const std::string& catalog_id = "") const {
    const PutChange put{.name = "t",
                        .table = ViewOf(kMine),
                        .if_generation = generation,
                        .if_catalog_id = catalog_id};
    return client_.Update({put}).status();
  }
};

TEST_F(ConditionsTest, EveryWayToReadAGenerationTiesItToItsCatalog) {
  const std::vector<std::function<uint64_t(const Client&)>> ways = {
      [](const Client& client) { return Must(client.Get("t")).info.generation; },
      [](const Client& client) { return Must(client.List()).tables.at(0).generation; },
      [](const Client& client) { return Must(client.History("t")).at(0).generation; },
      [](const Client& client) { return Must(client.Status()).generation; },
      [](const Client& client) {
        return Must(client.Lookup({GatherRequest{"t", ViewOf(kRowZero)}})).generation;
      },
      [](const Client& client) {
        uint64_t generation = 0;
        Must(client.Watch({}, [&](const WatchEvent& event) {
          generation = event.changed.at(0).generation;
          return false;
        }));
        return generation;
      },
  };
  Restore();
  for (const auto& read : ways) {
    const Client client(daemon_.address());
    const uint64_t generation = read(client);
    Restore();
    Must(client.Gather("t", ViewOf(kRowZero)));
    Must(client.Status());
    EXPECT_TRUE(Fails(client.Update({PutChange{"t", ViewOf(kMine), generation}}), kAborted));
    EXPECT_EQ(RowsOf("t"), std::vector{9});
    Must(client.Update({PutChange{"t", ViewOf(kMine), read(client)}}));
    Restore();
  }
}

TEST_F(ConditionsTest, EveryKindOfChangeCarriesTheCatalog) {
  const uint64_t written = Must(client_.Put("t", ViewOf(kMine))).generation;
  Restore();
  Must(client_.List());  // It shows the same generation, but may be another thread's.
  for (const TableChange& change :
       std::vector<TableChange>{PutChange{"t", ViewOf(kMine), written}, DeleteChange{"t", written},
                                PatchChange{"t", ViewOf(kRowZero), ViewOf(kMine), written},
                                RollbackChange{"t", 1, written}}) {
    EXPECT_TRUE(Fails(client_.Update({change}), kAborted));
  }
  EXPECT_EQ(RowsOf("t"), std::vector{9});
}

TEST_F(ConditionsTest, AClientsOwnWriteCountsInTheNewCatalog) {
  Must(client_.Put("t", ViewOf(kMine)));
  daemon_.Start();
  Must(client_.Status());
  Must(PutIf(0));
  Must(PutIf(1));
}

TEST_F(ConditionsTest, AGivenIdIsSentAsItIs) {
  daemon_.Put("t", {1});
  const std::string old = Must(client_.Get("t")).catalog_id;
  Restore();
  EXPECT_TRUE(Fails(PutIf(1, old), kAborted));
  Must(PutIf(1, Must(client_.Status()).catalog_id));
}

TEST(SeenGenerations, NeverCreditsTheNewestCatalogWithWhatItForgets) {
  SeenGenerations seen;
  EXPECT_EQ(seen.CatalogOf("t", 5), "");
  for (size_t i = 0; i < 3 * SeenGenerations::kMaxCatalogs; ++i) {
    seen.OnRead("t", std::to_string(i), 5 + i);
  }
  seen.OnRead("t", "new", 5);
  EXPECT_EQ(seen.CatalogOf("t", 5), "forgotten");
  for (size_t i = 0; i < 2 * SeenGenerations::kMaxNames; ++i) {
    seen.OnRead("u" + std::to_string(i), "new", i);
  }
  EXPECT_EQ(seen.CatalogOf("t", 5), "forgotten");
  seen.OnRefusal("t");
  seen.OnRead("t", "new", 5);
  EXPECT_EQ(seen.CatalogOf("t", 5), "new");
}

}  // namespace
}  // namespace lutd::test
