"""AWS on loopback: moto for EC2 and S3, behind stubs of our own for what moto lacks."""

import base64
import io
import itertools
import json
import threading
import time
from collections import Counter, defaultdict
from urllib.parse import parse_qsl, urlencode

import boto3
from moto.core.base_backend import BackendDict
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request, Response

SLOW, FAST = "Platinum 8175M", "Platinum 8259CL"
CPUINFO = {
    SLOW: "model name\t: Intel(R) Xeon(R) Platinum 8175M CPU @ 2.50GHz\n",
    FAST: "model name\t: Intel(R) Xeon(R) Platinum 8259CL CPU @ 2.50GHz\n",
    "Graviton 2": "CPU implementer\t: 0x41\nCPU part\t: 0xd0c\n",
}
PRICES = {"m5.large": "0.0960000000", "m5.xlarge": "0.1920000000", "m6g.large": "0.0770000000"}


class Refusal(Exception):
    def __init__(self, code, status=400):
        self.code, self.status = code, status


class Quiet(WSGIRequestHandler):
    def log(self, *_):
        pass


class Aws:
    def __init__(self):
        self.moto = DomainDispatcherApplication(create_backend_app)
        self.server = make_server("127.0.0.1", 0, self.serve, threaded=True, request_handler=Quiet)
        self.url = f"http://127.0.0.1:{self.server.port}"
        self.environment = {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": self.url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        keys = {
            "aws_access_key_id": "testing",
            "aws_secret_access_key": "testing",
            "region_name": "us-east-1",
        }
        self.session = boto3.Session(**keys)
        self.ec2, self.s3 = (self.session.client(name, endpoint_url=self.url) for name in ("ec2", "s3"))
        for client in (self.ec2, self.s3):  # the tests' own calls go straight to moto
            client.meta.events.register(
                "before-send", lambda request, **_: request.headers.update({"X-Test": "1"})
            )
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.forget()

    def forget(self):
        self.calls = []  # each request's operation and parameters
        self.refusals = defaultdict(list)  # by operation, for its next requests
        self.lost = Counter()  # by operation, the next replies that never arrive
        self.fault = lambda number, operation: None  # may raise a Refusal, or return True to lose the reply
        self.draws, self.models = itertools.cycle([SLOW, FAST]), {}
        self.most_at_once, self.agent, self.console, self.nitro = 1000, True, True, True
        self.tokens, self.emr = {}, Emr(self)

    def reset(self):
        if ids := self.running():
            self.ec2.terminate_instances(InstanceIds=ids)
        self.forget()

    def close(self):
        self.server.shutdown()
        BackendDict.reset()

    def running(self):
        filters = [{"Name": "instance-state-name", "Values": ["pending", "running"]}]
        found = self.ec2.describe_instances(Filters=filters)["Reservations"]
        return sorted(each["InstanceId"] for group in found for each in group["Instances"])

    def left(self):
        """All that still costs money."""
        return self.running() + [
            name for name, each in self.emr.clusters.items() if each["state"] != "TERMINATED"
        ]

    def own_instances(self, models, tags=None, **more):
        """Instances that the user launched."""
        listed = [{"Key": key, "Value": value} for key, value in (tags or {"Name": "mine"}).items()]
        found = self.ec2.run_instances(
            ImageId="ami-12c6146b",
            InstanceType="m5.large",
            MinCount=len(models),
            MaxCount=len(models),
            TagSpecifications=[{"ResourceType": "instance", "Tags": listed}],
            **more,
        )
        ids = [each["InstanceId"] for each in found["Instances"]]
        self.models |= dict(zip(ids, models, strict=True))
        return ids

    def sent(self, operation):
        return [parameters for name, parameters in self.calls if name == operation]

    def model(self, instance):
        if instance not in self.models:
            self.models[instance] = next(self.draws)
        return self.models[instance]

    def serve(self, environ, start_response):
        request = Request(environ)
        body, target = request.get_data(), request.headers.get("X-Amz-Target", "")
        is_ec2 = body.startswith(b"Action=")
        given = json.loads(body) if target else dict(parse_qsl(body.decode())) if is_ec2 else {}
        operation = target.rpartition(".")[2] or given.get("Action") or f"S3 {request.method}"

        def moto(changed=None):
            data = urlencode(changed).encode() if changed else body
            passed = environ | {"wsgi.input": io.BytesIO(data), "CONTENT_LENGTH": str(len(data))}
            passed.pop("wsgi.input_terminated", None)
            return Response.from_app(self.moto, passed, buffered=True)

        if "X-Test" in request.headers:
            return moto()(environ, start_response)
        self.calls.append((operation, given))
        try:
            lose = self.fault(len(self.calls), operation)
            if self.refusals[operation]:
                raise self.refusals[operation].pop(0)
            stub = getattr(self.emr if target.startswith("ElasticMapReduce") else self, operation, None)
            reply = stub(given, moto) if stub and is_ec2 else stub(given) if stub else moto()
            if lose or self.lost[operation] > 0:
                self.lost[operation] -= not lose
                raise Refusal("InternalError", 500)
        except Refusal as refusal:
            error = f"<Error><Code>{refusal.code}</Code><Message>as planned</Message></Error>"
            text = f"<Response><Errors>{error}</Errors></Response>" if is_ec2 else error
            reply = Response(
                json.dumps({"__type": refusal.code, "message": "as planned"}) if target else text,
                refusal.status,
            )
        return (Response(json.dumps(reply)) if isinstance(reply, dict) else reply)(environ, start_response)

    def RunInstances(self, given, moto):
        """moto launches MinCount, and again for a token that it has seen."""
        if (token := given["ClientToken"]) not in self.tokens:
            count = min(int(given["MaxCount"]), self.most_at_once)
            if count < int(given["MinCount"]):
                raise Refusal("InsufficientInstanceCapacity", 500)
            self.tokens[token] = given, moto(given | {"MinCount": count, "MaxCount": count})
        if self.tokens[token][0] != given:
            raise Refusal("IdempotentParameterMismatch")
        return self.tokens[token][1]

    def DescribeInstances(self, given, moto):
        """In small pages."""
        return moto(
            given if "InstanceId.1" in given or "Filter.1.Name" not in given else given | {"MaxResults": 5}
        )

    def GetConsoleOutput(self, given, _):
        if given.get("Latest") and not self.nitro:
            raise Refusal("UnsupportedOperation")
        text = f"[ 0.1] booting\n{CPUINFO[self.model(given['InstanceId'])]}login:".replace("\n", "\r\n")
        output = f"<output>{base64.b64encode(text.encode()).decode()}</output>" * self.console
        return Response(f"<GetConsoleOutputResponse>{output}</GetConsoleOutputResponse>")

    def SendCommand(self, given):
        if not self.agent:
            raise Refusal("InvalidInstanceId")
        return {"Command": {"CommandId": "0" * 36}}

    def GetCommandInvocation(self, given):
        if self.agent == "hangs":
            return {"Status": "InProgress"}
        return {"Status": "Success", "StandardOutputContent": CPUINFO[self.model(given["InstanceId"])]}

    def GetParameter(self, given):
        return {"Parameter": {"Value": "ami-0a0a0a0a" if given["Name"].endswith("arm64") else "ami-12c6146b"}}

    def GetProducts(self, given):
        """An empty first page, and a capacity block beside the price."""
        if "NextToken" not in given:
            return {"PriceList": [], "NextToken": "more"}
        wanted = {each["Field"]: each["Value"] for each in given["Filters"]}
        usual = {
            "operatingSystem": "Linux",
            "tenancy": "Shared",
            "preInstalledSw": "NA",
            "capacitystatus": "Used",
        }
        known = wanted["instanceType"] in PRICES and wanted["regionCode"] == "us-east-1"
        prices = [PRICES[wanted["instanceType"]], "0.0000000000"] if known else []
        prices += ["9.99"] * (not usual.items() <= wanted.items())
        terms = (
            {"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"pricePerUnit": {"USD": usd}}}}}}
            for usd in prices
        )
        return {"PriceList": [json.dumps({"terms": each}) for each in terms]}


class Emr:
    """`work(request, step)` does a step, and returns its state and seconds. None leaves it running."""

    def __init__(self, aws):
        self.aws, self.clusters, self.ids = aws, {}, itertools.count(1)
        self.work = lambda request, step: ("COMPLETED", 100)
        self.starts, self.most_nodes = True, 1000

    def RunJobFlow(self, given):
        name = f"j-{next(self.ids)}"
        self.clusters[name] = {"request": given, "state": "STARTING", "nodes": [], "steps": []}
        (core,) = (each for each in given["Instances"]["InstanceGroups"] if each["InstanceRole"] == "CORE")
        self._resize(self.clusters[name], core["InstanceCount"])
        return {"JobFlowId": name}

    def DescribeCluster(self, given):
        cluster = self.clusters[given["ClusterId"]]
        status = {"State": cluster["state"], "Timeline": {"CreationDateTime": time.time()}}
        if cluster["state"] == "STARTING":
            cluster["state"] = "WAITING" if self.starts else "TERMINATED"
        status["StateChangeReason"] = (
            {"Message": "The number of vCPUs exceeds the quota"} if not self.starts else {}
        )
        return {
            "Cluster": {
                "Id": given["ClusterId"],
                "Status": status,
                "Tags": cluster["request"].get("Tags", []),
            }
        }

    def ListClusters(self, given):
        found = [
            {"Id": name, "Name": each["request"]["Name"]}
            for name, each in self.clusters.items()
            if each["state"] in given["ClusterStates"]
        ]
        return _page("Clusters", found, given)

    def TerminateJobFlows(self, given):
        for name in given["JobFlowIds"]:
            if self.clusters[name]["request"]["Instances"].get("TerminationProtected"):
                raise Refusal("ValidationException")
            self.clusters[name]["state"] = "TERMINATED"
        return {}

    def ListInstanceGroups(self, given):
        return _page(
            "InstanceGroups",
            [{"Id": f"ig-{kind}", "InstanceGroupType": kind} for kind in ("MASTER", "CORE")],
            given,
        )

    def ListInstances(self, given):
        """A resize shows only at the second look."""
        cluster = self.clusters[given["ClusterId"]]
        if "Marker" not in given:
            cluster["shown"] = cluster.pop("was", cluster["nodes"])
        return _page("Instances", [{"Ec2InstanceId": each} for each in cluster["shown"]], given)

    def SetKeepJobFlowAliveWhenNoSteps(self, given):
        return {}

    def ModifyInstanceGroups(self, given):
        cluster, (change,) = self.clusters[given["ClusterId"]], given["InstanceGroups"]
        assert change["InstanceGroupId"] == "ig-CORE"
        leaving = (
            change.get("ShrinkPolicy", {}).get("InstanceResizePolicy", {}).get("InstancesToTerminate", [])
        )
        cluster["was"] = list(cluster["nodes"])
        for each in leaving:
            cluster["nodes"].remove(each)
        self._resize(cluster, change["InstanceCount"])
        return {}

    def AddJobFlowSteps(self, given):
        cluster = self.clusters[given["JobFlowId"]]
        step = {
            "given": given["Steps"][0],
            "models": [self.aws.model(each) for each in cluster["nodes"]],
            "polls": 0,
        }
        step["thread"] = threading.Thread(
            target=lambda: step.update(end=self.work(cluster["request"], step["given"]))
        )
        step["thread"].start()
        cluster["steps"].append(step)
        return {"StepIds": [f"s-{len(cluster['steps'])}"]}

    def ListSteps(self, given):
        return {
            "Steps": [{"Id": f"s-{n + 1}"} for n in range(len(self.clusters[given["ClusterId"]]["steps"]))]
        }

    def DescribeStep(self, given):
        step = self.clusters[given["ClusterId"]]["steps"][int(given["StepId"][2:]) - 1]
        step["thread"].join(20)
        step["polls"] += 1
        if step["polls"] == 1 or not step.get("end"):
            return {"Step": {"Status": {"State": "RUNNING"}}}
        timeline = {"CreationDateTime": 1e9 - 77, "StartDateTime": 1e9, "EndDateTime": 1e9 + step["end"][1]}
        return {"Step": {"Status": {"State": step["end"][0], "Timeline": timeline}}}

    def _resize(self, cluster, count):
        del cluster["nodes"][count:]
        while len(cluster["nodes"]) < min(count, self.most_nodes):
            cluster["nodes"].append(f"i-e{next(self.ids):016x}")
            self.aws.model(cluster["nodes"][-1])


def _page(key, items, given, size=3):
    start = int(given.get("Marker", 0))
    return {key: items[start : start + size]} | (
        {"Marker": str(start + size)} if start + size < len(items) else {}
    )
