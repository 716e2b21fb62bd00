"""Writes fixtures/strategies.json from Flower's strategies, and fixtures/privacy.json from Opacus's accountant."""

import numpy as np
from common import generate, write_fixture
from flwr.app import ArrayRecord, Message, Metadata, MetricRecord, RecordDict
from flwr.serverapp import strategy as flower
from opacus.accountants import RDPAccountant

LENGTH, ROUNDS = 9, 3


def values(seed, size=1):
    return generate({"shape": [LENGTH], "low": -size, "high": size, "seed": seed}).double().numpy()


def reply(client, weights, samples):
    content = RecordDict({"arrays": ArrayRecord([weights]), "metrics": MetricRecord({"num-examples": samples})})
    return Message(content=content, metadata=Metadata(1, "reply", client + 1, 0, "request", "", 0.0, 1e12, "train"))


def strategy_case(algorithm, strategy, clients, **options):
    """A client returns the global weights plus its update. The last client's update is far from the others."""
    samples = [3 + 5 * client % 7 for client in range(clients)]
    weights, rounds = values(1), []
    for number in range(1, ROUNDS + 1):
        updates = [values(100 * number + client, 2 if client == clients - 1 else 0.125) for client in range(clients)]
        # This is what configure_train would remember. It needs a live grid of nodes.
        strategy.current_arrays = ArrayRecord([weights]) if algorithm == "fedavgm" else {"0": weights}
        replies = [reply(client, weights + update, samples[client]) for client, update in enumerate(updates)]
        weights = strategy.aggregate_train(number, replies)[0].to_numpy_ndarrays()[0]
        rounds.append({"updates": np.array(updates).tolist(), "weights": weights.tolist()})
    return {"options": {"algorithm": algorithm, **options}, "samples": samples, "start": values(1).tolist(), "rounds": rounds}


def privacy_case(rate, noise, rounds, delta):
    accountant = RDPAccountant()
    accountant.history = [(noise, rate, rounds)]
    return {"rate": rate, "noise": noise, "rounds": rounds, "delta": delta, "epsilon": accountant.get_epsilon(delta)}


if __name__ == "__main__":
    adaptive = {"eta": 0.3, "beta_1": 0.7, "beta_2": 0.8, "tau": 0.01}
    as_options = {"serverLr": 0.3, "serverMomentum": 0.7, "serverBeta2": 0.8, "tau": 0.01}
    write_fixture(
        "strategies",
        [
            strategy_case("fedavg", flower.FedAvg(), 3),
            strategy_case("fedavgm", flower.FedAvgM(server_learning_rate=0.7, server_momentum=0.9), 3, serverLr=0.7),
            strategy_case("fedadam", flower.FedAdam(), 3),
            strategy_case("fedadam", flower.FedAdam(**adaptive), 3, **as_options),
            strategy_case("fedyogi", flower.FedYogi(), 3),
            strategy_case("fedyogi", flower.FedYogi(**adaptive), 3, **as_options),
            strategy_case("fedadagrad", flower.FedAdagrad(), 3),
            *(strategy_case("fedmedian", flower.FedMedian(), clients) for clients in (4, 5)),
            strategy_case("fedtrimmedavg", flower.FedTrimmedAvg(), 7),
            strategy_case("krum", flower.Krum(num_malicious_nodes=1), 6, byzantine=1),
            strategy_case("multikrum", flower.MultiKrum(num_malicious_nodes=2, num_nodes_to_select=3), 7, byzantine=2, krumKeep=3),
            *(strategy_case("bulyan", flower.Bulyan(num_malicious_nodes=1), clients, byzantine=1) for clients in (7, 8)),
        ],
    )
    settings = [(1, 1, 1), (1, 4, 10), (0.5, 0.3, 3), (0.1, 1, 100), (0.01, 1.1, 10_000), (0.001, 0.6, 1), (0.3, 20, 50), (0.2, 0.05, 2)]
    write_fixture("privacy", [privacy_case(*setting, delta) for setting in settings for delta in (1e-5, 1e-2)])
