"""Two endpoints share every helper, and /orders keeps what it loads. It serves the socket that it is given."""

import contextlib
import socket
import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

engine = create_async_engine("sqlite+aiosqlite://")
Session = async_sessionmaker(engine)
recent = []


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]


class Query(BaseModel):
    note: str


@contextlib.asynccontextmanager
async def lifespan(_):
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    async with Session.begin() as session:
        session.add_all(Item(id=number, text="x" * 500) for number in range(30))
    print("ready", flush=True)
    yield
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


async def load():
    async with Session() as session:
        return (await session.scalars(select(Item))).all()


@app.post("/orders/{number}")
async def orders(number: int, query: Query):
    recent.append((await load(), query))
    return number


@app.post("/users/{number}")
async def users(number: int, query: Query):
    await load()
    return number


if "tags" in sys.argv:
    import heaptide

    app = heaptide.asgi(app)
uvicorn.Server(uvicorn.Config(app, loop=sys.argv[2], log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
