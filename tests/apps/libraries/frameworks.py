"""Agent frameworks. Beside an answer, methods give the ids and times that came with it."""

import operator
import sqlite3
from typing import Annotated, TypedDict

import agents
import openai
import pydantic_ai
from case import Case
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import golem


class WithTool(Case):
    @property
    def _api(self):
        return {"base_url": f"{self.url}/v1", "api_key": "made-up"}

    def _tool(self):
        def look_up(word: str) -> str:
            """Finds what a word means."""
            return self._ask("tool")

        return look_up


@golem.agent
class OpenAiAgents(WithTool):
    def _agent(self):
        model = agents.OpenAIResponsesModel("m", openai.AsyncOpenAI(**self._api))
        return agents.Agent("clerk", model=model, tools=[agents.function_tool(self._tool())])

    async def run(self):
        result = await agents.Runner.run(self._agent(), self.name)
        return result.final_output, result.to_input_list()

    def run_sync(self):
        result = agents.Runner.run_sync(self._agent(), self.name)
        return result.final_output, result.to_input_list()

    async def stream(self):
        result = agents.Runner.run_streamed(self._agent(), self.name)
        events = [event.type async for event in result.stream_events()]
        return result.final_output, events


@golem.agent
class PydanticAi(WithTool):
    def _agent(self):
        model = OpenAIChatModel("m", provider=OpenAIProvider(**self._api))
        return pydantic_ai.Agent(model, tools=[self._tool()])

    async def run(self):
        result = await self._agent().run(self.name)
        return result.output, result.all_messages_json()

    def run_sync(self):
        result = self._agent().run_sync(self.name)
        return result.output, result.all_messages_json()

    async def stream(self):
        async with self._agent().run_stream(self.name) as result:
            pieces = [piece async for piece in result.stream_text(delta=True, debounce_by=0.005)]
        return "".join(pieces), pieces


@golem.agent
class LangChain(WithTool):
    def _agent(self):
        return create_agent(ChatOpenAI(model="m", **self._api), [self._tool()])

    async def run(self):
        messages = (await self._agent().ainvoke({"messages": [self.name]}))["messages"]
        return messages[-1].content, repr(messages)

    def run_sync(self):
        messages = self._agent().invoke({"messages": [self.name]})["messages"]
        return messages[-1].content, repr(messages)

    async def stream(self):
        events = self._agent().astream({"messages": [self.name]}, stream_mode="messages")
        chunks = [chunk async for chunk, _ in events if chunk.type != "tool"]
        return "".join(chunk.content for chunk in chunks), repr(chunks)

    def batch(self, topics: list[str]):
        prompt = ChatPromptTemplate.from_template("About {topic}")
        chain = prompt | ChatOpenAI(model="m", **self._api) | StrOutputParser()
        return list(chain.batch_as_completed([{"topic": topic} for topic in topics]))


class Notes(TypedDict):
    notes: Annotated[list, operator.add]


@golem.agent
class LangGraph(Case):
    def _fan_out(self, node_for, checkpointer=None):
        graph = StateGraph(Notes)
        for name in "abcd":
            graph.add_node(name, node_for(name)).add_edge(START, name).add_edge(name, END)
        return graph.compile(checkpointer)

    def _node(self, name):
        return lambda _: {"notes": [self._ask(name)]}

    def _async_node(self, name):
        async def node(_):
            return {"notes": [await self._ask_async(name)]}

        return node

    def fan_out(self):
        return list(self._fan_out(self._node).stream({"notes": []}))

    async def fan_out_async(self):
        graph = self._fan_out(self._async_node, InMemorySaver())
        config = {"configurable": {"thread_id": "1"}}
        return [update async for update in graph.astream({"notes": []}, config)]

    def begin_review(self):
        graph = StateGraph(Notes).add_sequence(
            [("draft", self._node("draft")), ("review", lambda _: {"notes": [interrupt("ok?")]})]
        )
        saver = SqliteSaver(sqlite3.connect("/workspace/graph.db", check_same_thread=False))
        self.graph = graph.add_edge(START, "draft").compile(saver)
        self.config = {"configurable": {"thread_id": "1"}}
        return self.graph.invoke({"notes": []}, self.config)["__interrupt__"][0].value

    def end_review(self, verdict: str):
        notes = self.graph.invoke(Command(resume=verdict), self.config)["notes"]
        return notes, [repr(state) for state in self.graph.get_state_history(self.config)]
